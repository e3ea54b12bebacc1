add_subdirectory(unwind)

file(GLOB sources CONFIGURE_DEPENDS interpose/*.[cS] record/*.[cS] observe/*.c hooks/*/*.[cS] init/*.c)
add_library(ranktrace_preload SHARED ${sources})

# Otherwise GCC moves a record's constants, and part of each hook's usual path, to pages that are cold.
target_compile_options(ranktrace_preload PRIVATE
    "$<$<COMPILE_LANG_AND_ID:C,GNU>:-fno-tree-slp-vectorize;-fno-reorder-blocks-and-partition>")
target_link_libraries(ranktrace_preload PRIVATE ranktrace_common ranktrace_unwind ranktrace_python ${CMAKE_DL_LIBS})
# now: lazy binding inside a signal handler or our dlsym would need the loader.
target_link_options(ranktrace_preload PRIVATE
    "LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,defs,-z,now,-z,nodelete")
set_target_properties(ranktrace_preload PROPERTIES OUTPUT_NAME ranktrace LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

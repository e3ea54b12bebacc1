file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "decoder/cli/main\\.c$")
file(GLOB_RECURSE embedded *.css */*.txt)
set_source_files_properties(report/page/page.c rules/codes.c trace/redact/vocabulary.c PROPERTIES
    OBJECT_DEPENDS "${embedded}")
add_library(ranktrace_decoder OBJECT ${sources})
target_include_directories(ranktrace_decoder SYSTEM PUBLIC ${ARCHIVE_INCLUDE} ${JANSSON_INCLUDE} ${STB_INCLUDE}
    ${LIBDW_INCLUDE_DIR} ${ZLIB_INCLUDE})
target_link_libraries(ranktrace_decoder PUBLIC ranktrace_common ranktrace_python Threads::Threads ${CMAKE_DL_LIBS}
    ${LIBDW_LIBRARY} ${LIBELF_LIBRARY} ${LIBDW_NEEDS} ${ARCHIVE_LIBRARY} ${ARCHIVE_NEEDS} ${JANSSON_LIBRARY}
    ${ZLIB_LIBRARY} m)
file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(ranktrace_decoder PRIVATE LIBRARY_FROM_PROGRAM="${library_from_program}"
    SOURCE_ROOT="${PROJECT_SOURCE_DIR}")

add_executable(ranktrace cli/main.c)
target_link_libraries(ranktrace PRIVATE ranktrace_decoder)
set_target_properties(ranktrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

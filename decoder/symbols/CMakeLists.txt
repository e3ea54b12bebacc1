add_library(ranktrace_symbols STATIC binary.c demangle.c spans.c symbols.c)
target_include_directories(ranktrace_symbols SYSTEM PRIVATE ${LIBDW_INCLUDE_DIR})
target_link_libraries(ranktrace_symbols PUBLIC ${LIBDW_LIBRARY} ${LIBELF_LIBRARY} ${LIBDW_NEEDS}
    Threads::Threads ${CMAKE_DL_LIBS})

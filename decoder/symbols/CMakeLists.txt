find_path(LIBDW_INCLUDE_DIR elfutils/libdwelf.h REQUIRED)
find_library(LIBDW_LIBRARY dw REQUIRED)
find_library(LIBELF_LIBRARY elf REQUIRED)

add_library(ranktrace_symbols STATIC binary.c demangle.c spans.c symbols.c)
target_include_directories(ranktrace_symbols SYSTEM PRIVATE ${LIBDW_INCLUDE_DIR})
target_link_libraries(ranktrace_symbols PUBLIC ${LIBDW_LIBRARY} ${LIBELF_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

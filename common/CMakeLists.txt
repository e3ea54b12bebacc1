file(GLOB sources CONFIGURE_DEPENDS *.c host/*.c)
add_library(ranktrace_common STATIC ${sources})
target_include_directories(ranktrace_common SYSTEM PUBLIC ${SODIUM_INCLUDE} ${ZSTD_INCLUDE})
target_link_libraries(ranktrace_common PUBLIC ${SODIUM_ARCHIVE} ${ZSTD_ARCHIVE} Threads::Threads)

add_subdirectory(python)

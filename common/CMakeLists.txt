# The archive, so that the library brings no libzstd.so into the job.
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)
find_path(ZSTD_INCLUDE zstd.h REQUIRED)

add_library(ranktrace_common STATIC
    buffer.c carry.c codec.c procfs.c records.c ring_walk.c settings.c writer.c)
target_include_directories(ranktrace_common SYSTEM PUBLIC ${ZSTD_INCLUDE})
target_link_libraries(ranktrace_common PUBLIC ${ZSTD_ARCHIVE} Threads::Threads)

add_subdirectory(python)

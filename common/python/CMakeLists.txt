add_library(ranktrace_python STATIC
    capture.c describe.c exception.c layout.c memory.c open.c text.c threads.c)
target_link_libraries(ranktrace_python PUBLIC Threads::Threads)

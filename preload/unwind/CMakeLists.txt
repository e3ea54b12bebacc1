add_library(ranktrace_unwind STATIC memory.c modules.c names.c unwind_on_crash.c workspace.c)
target_link_libraries(ranktrace_unwind PUBLIC ranktrace_common Threads::Threads ${CMAKE_DL_LIBS})

if(ARCHITECTURE STREQUAL x86_64)
    # Only the header: linking a shared libunwind would capture the host's _Unwind_* calls.
    target_include_directories(ranktrace_unwind SYSTEM PRIVATE ${LIBUNWIND_INCLUDE_DIR})
    target_sources(ranktrace_unwind PRIVATE arch.c cfi.c unwind.c)
    if(RANKTRACE_PORTABLE)
        target_compile_definitions(ranktrace_unwind PRIVATE LIBUNWIND_IS_INSIDE)
        target_link_libraries(ranktrace_unwind PUBLIC ${STATIC_unwind-x86_64} ${STATIC_unwind})
    endif()
else()
    target_sources(ranktrace_unwind PRIVATE aarch64.c frame_records.c)
endif()
# Lazy binding would save the vector registers on a signal handler's small stack.
target_compile_options(ranktrace_unwind PRIVATE -fno-plt -fasynchronous-unwind-tables)

add_executable(large_job large_job.c plan.c set_up.c steps.c trace.c)
target_link_libraries(large_job PRIVATE ranktrace_common)

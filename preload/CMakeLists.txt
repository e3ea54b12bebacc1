add_subdirectory(native)

add_library(ranktrace_preload SHARED
    lifecycle.c
    hooks/comms.c hooks/cuda_errors.c hooks/cuda_streams.c hooks/cuda_waits.c hooks/errors.c hooks/gpu.c
    hooks/nccl_comm.c hooks/nccl_create.c hooks/nccl_ops.c hooks/process.c hooks/sockets.c
    loader/dlsym.c loader/dlsym_entry.S loader/hook.c loader/objects.c loader/rebind.c
    observe/heartbeat.c observe/sites.c observe/snapshot.c observe/variables.c
    record/packer.c record/polls.c record/ring.c record/ring_file.c record/state.c record/warning.c)

# These pass registers through as the x86-64 C++ ABI lays them out.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_sources(ranktrace_preload PRIVATE hooks/gloo.c hooks/torch.c hooks/torch_call.S)
endif()

target_link_libraries(ranktrace_preload PRIVATE ranktrace_common ranktrace_native ranktrace_python ${CMAKE_DL_LIBS})
# now: lazy binding inside a signal handler or our dlsym would need the loader.
target_link_options(ranktrace_preload PRIVATE
    "LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-z,defs,-z,now,-z,nodelete")
set_target_properties(ranktrace_preload PROPERTIES OUTPUT_NAME ranktrace LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS ranktrace_preload)

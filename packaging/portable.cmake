# A toolchain file: builds against glibc 2.28, with every other library inside. RANKTRACE_PORTABLE is the
# processor, x86_64 or aarch64, for which packaging/sysroot has been run.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RANKTRACE_PORTABLE)
get_filename_component(SYSROOT ${CMAKE_CURRENT_LIST_DIR}/../.deps/sysroot-${RANKTRACE_PORTABLE} REALPATH)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${RANKTRACE_PORTABLE})
set(CMAKE_C_COMPILER ${RANKTRACE_PORTABLE}-linux-gnu-gcc)
file(STRINGS ${SYSROOT}/flags flags)
get_filename_component(sources ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
# Set outright, since CFLAGS may hold -march=native.
set(CMAKE_C_FLAGS "${flags} -ffile-prefix-map=${sources}/= -fstack-protector-strong" CACHE STRING "" FORCE)
set(CMAKE_ASM_FLAGS "${flags}" CACHE STRING "" FORCE)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "")
set(CMAKE_EXE_LINKER_FLAGS "-Wl,--as-needed,--gc-sections,-z,relro,-z,now" CACHE STRING "")

set(CMAKE_FIND_ROOT_PATH ${SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

if(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL RANKTRACE_PORTABLE)
    set(CMAKE_CROSSCOMPILING_EMULATOR env)
else()
    set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${RANKTRACE_PORTABLE} -L ${SYSROOT}/glibc)
endif()

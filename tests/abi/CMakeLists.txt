# Compiling is the test, once for each NCCL that scripts/setup has installed.
set(deps ${PROJECT_SOURCE_DIR}/.deps)
file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${deps} ${deps}/nccl-*)
foreach(release ${releases})
    add_library(abi_${release} OBJECT constants.c)
    target_include_directories(abi_${release} SYSTEM PRIVATE
        ${deps}/cuda/include ${deps}/${release}/nvidia/nccl/include)
endforeach()

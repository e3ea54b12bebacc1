# Every build compiles the targets. Only the one that tests/fuzz/build makes can link them.
option(RANKTRACE_FUZZ "Link the fuzzers (needs clang, and the flags of tests/fuzz/build)" OFF)

add_library(fuzz_support STATIC script.c stored_frame.c whole_decoder.c)
target_link_libraries(fuzz_support PUBLIC ranktrace_common)
target_include_directories(fuzz_support SYSTEM PUBLIC ${STB_INCLUDE})

add_executable(fuzz_seeds seeds.c)
target_link_libraries(fuzz_seeds PRIVATE fuzz_support ranktrace_decoder)

add_custom_target(fuzzers)
file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source ${targets})
    get_filename_component(name ${source} NAME_WE)
    if(RANKTRACE_FUZZ)
        add_executable(${name} ${source})
        target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(${name} OBJECT ${source})
    endif()
    target_link_libraries(${name} PRIVATE fuzz_support ranktrace_decoder)
    add_dependencies(fuzzers ${name})
endforeach()

find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# One source in several builds, which the tests load from this folder's build directory.
function(native_fixture name source)
    add_library(native_${name} MODULE ${source})
    target_compile_options(native_${name} PRIVATE -g -fno-sanitize=all ${ARGN})
    set_target_properties(native_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    target_link_options(native_${name} PRIVATE -Wl,--build-id)
    set_property(DIRECTORY APPEND PROPERTY NATIVE_FIXTURES native_${name})
endfunction()

function(native_test name library)
    add_executable(native_test_${name} test_${name}.c support.c)
    target_compile_definitions(native_test_${name} PRIVATE FIXTURES="${CMAKE_CURRENT_BINARY_DIR}")
    target_link_libraries(native_test_${name} PRIVATE ${library} ${CMOCKA_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
    get_property(fixtures DIRECTORY PROPERTY NATIVE_FIXTURES)
    add_dependencies(native_test_${name} ${fixtures})
    add_test(NAME native_${name} COMMAND native_test_${name})
    set_tests_properties(native_${name} PROPERTIES TIMEOUT 120)
endfunction()

native_fixture(plain chain.c -O2 -fomit-frame-pointer)
native_fixture(framed chain.c -O2 -fno-omit-frame-pointer)
native_fixture(unoptimised chain.c -O0 -U_FORTIFY_SOURCE)
native_fixture(hardened chain.c -O2 -fno-omit-frame-pointer -fstack-clash-protection -fstack-protector-all -fno-plt)
native_fixture(lines lines.c -O2)
target_link_options(native_lines PRIVATE -Wl,--build-id=0x00112233445566778899aabbccddeeff00112233)
native_fixture(anonymous lines.c -O2)
target_link_options(native_anonymous PRIVATE -Wl,--build-id=none)
foreach(name lines anonymous)
    add_custom_command(TARGET native_${name} POST_BUILD WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
        COMMAND ${CMAKE_OBJCOPY} --strip-all ${name}.so ${name}-stripped.so
        COMMAND ${CMAKE_OBJCOPY} --only-keep-debug ${name}.so ${name}.debug
        COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${name}.debug ${name}.so ${name}-split.so)
endforeach()

native_test(describe ranktrace_unwind)
native_test(symbols ranktrace_decoder)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    native_test(sleeper ranktrace_unwind)
    native_test(context ranktrace_unwind)
    native_test(harmless ranktrace_unwind)
    native_test(attach ranktrace_decoder)
    target_sources(native_test_attach PRIVATE sleeper.c)
    target_link_libraries(native_test_attach PRIVATE ranktrace_unwind)
    target_sources(native_test_sleeper PRIVATE sleeper.c)
    target_sources(native_test_harmless PRIVATE sleeper.c)
endif()

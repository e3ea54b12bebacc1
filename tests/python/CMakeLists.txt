add_library(python_probe MODULE probe.c)
target_link_libraries(python_probe PRIVATE ranktrace_python ${CMAKE_DL_LIBS})
set_target_properties(python_probe PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

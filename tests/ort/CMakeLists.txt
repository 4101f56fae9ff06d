# A copy of the plugin that lets the tests throw inside its guard.
add_library(hooked_plugin SHARED hook.cpp)
target_link_libraries(hooked_plugin PRIVATE ort_plugin_objects)

add_executable(test_ort
  devices_test.cpp faults_test.cpp gpu_test.cpp leaks_test.cpp support.cpp ../runtime/programs.cpp)
target_include_directories(test_ort PRIVATE ..)
target_compile_definitions(test_ort PRIVATE ORT_API_MANUAL_INIT
  LISSOM_PLUGIN="$<TARGET_FILE:ort_plugin>" LISSOM_HOOKED_PLUGIN="$<TARGET_FILE:hooked_plugin>")
target_link_libraries(test_ort PRIVATE hooked_plugin fake_cuda lissom_onnxruntime_headers
  lissom_onnx lissom_runtime GTest::gmock_main ${CMAKE_DL_LIBS})
# It finds leaks in every library of the process, and needs none of them to be compiled for that.
target_link_options(test_ort PRIVATE -fsanitize=leak)
add_dependencies(test_ort ort_plugin)

# Its host is the Python package's library. `make test` runs it again with the oldest one.
find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB host CONFIGURE_DEPENDS ${Python_SITEARCH}/onnxruntime/capi/libonnxruntime.so.*)
add_test(NAME ort COMMAND test_ort)
set_tests_properties(ort PROPERTIES ENVIRONMENT LISSOM_TEST_HOST=${host})

# The Python tests run it.
add_executable(ort_application application.cpp)
target_compile_definitions(ort_application PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(ort_application PRIVATE lissom_onnxruntime_headers ${CMAKE_DL_LIBS})
set_target_properties(test_ort ort_application PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# One C program, twice: with the compiler, which saves a model, then with the runtime alone.
set(saved ${CMAKE_CURRENT_BINARY_DIR}/model.lsm)

add_executable(test_capi capi_test.c)
target_compile_definitions(test_capi PRIVATE WITH_COMPILER)
target_link_libraries(test_capi PRIVATE liblissom)
add_test(NAME capi COMMAND test_capi ${saved} ${CMAKE_CURRENT_SOURCE_DIR}/model.lir)
set_tests_properties(capi PROPERTIES FIXTURES_SETUP saved_model)

add_executable(test_capi_runtime capi_test.c)
target_link_libraries(test_capi_runtime PRIVATE liblissom_runtime)
add_test(NAME capi_runtime COMMAND test_capi_runtime ${saved})
set_tests_properties(capi_runtime PROPERTIES FIXTURES_REQUIRED saved_model)
set_tests_properties(capi capi_runtime PROPERTIES ENVIRONMENT ${without_opencl})

add_executable(test_capi_functions functions_test.c)
target_link_libraries(test_capi_functions PRIVATE liblissom)
add_test(NAME capi_functions COMMAND test_capi_functions ${CMAKE_CURRENT_SOURCE_DIR}/functions.lir)

add_executable(test_capi_state state_test.c)
target_link_libraries(test_capi_state PRIVATE liblissom)
add_test(NAME capi_state COMMAND test_capi_state ${CMAKE_CURRENT_SOURCE_DIR}/decoder.lir)

add_executable(test_capi_wrapper wrapper_test.cpp)
target_link_libraries(test_capi_wrapper PRIVATE liblissom)
add_test(NAME capi_wrapper COMMAND test_capi_wrapper ${CMAKE_CURRENT_SOURCE_DIR}/decoder.lir)

set_target_properties(test_capi test_capi_runtime test_capi_functions test_capi_state
                      PROPERTIES C_STANDARD 99)

# It links the runtime alone, which is then all that a sanitizer's build has to make.
add_executable(test_stress stress_test.cpp)
target_link_libraries(test_stress PRIVATE liblissom_runtime Threads::Threads)

set(calls 100000)
if(LISSOM_SANITIZE)
  set(calls 5000)
endif()
set(model ${CMAKE_CURRENT_BINARY_DIR}/model.lsm)
add_test(NAME stress_model COMMAND cli compile ${CMAKE_CURRENT_SOURCE_DIR}/model.lir --no-cache -o ${model})
add_test(NAME stress COMMAND test_stress ${model} ${calls})
set_tests_properties(stress_model PROPERTIES FIXTURES_SETUP stress_model)
set_tests_properties(stress PROPERTIES FIXTURES_REQUIRED stress_model)
set_tests_properties(stress_model stress PROPERTIES ENVIRONMENT ${without_opencl})

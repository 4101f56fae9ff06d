# A stand-in for TensorRT, and the real module's sources compiled against its headers, once as each
# kind of family. Nothing here is installed.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/lib)

add_library(tensorrt_double MODULE builder.cpp context.cpp network.cpp oracle.cpp rules.cpp
  work.cpp)
target_include_directories(tensorrt_double PRIVATE include)
target_include_directories(tensorrt_double SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tensorrt_double PRIVATE lissom_runtime lissom_onnxruntime_headers)
set_target_properties(tensorrt_double PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

file(MAKE_DIRECTORY ${folder})
foreach(parser libnvonnxparser.so.11 libtensorrt_onnxparser_rtx.so.1)
  file(CREATE_LINK libtensorrt_double.so ${folder}/${parser} SYMBOLIC)
endforeach()

add_dependencies(tensorrt_double fake_cuda)

foreach(family 11 rtx)
  lissom_tensorrt_module(tensorrt_double_${family} ${family} ${folder}
    ${CMAKE_CURRENT_SOURCE_DIR}/include)
  target_compile_definitions(tensorrt_double_${family} PRIVATE LISSOM_TENSORRT_SERVES_CPU)
  add_dependencies(tensorrt_double tensorrt_double_${family})
endforeach()
target_compile_definitions(tensorrt_double_rtx PRIVATE TRT_MAJOR_RTX=1)

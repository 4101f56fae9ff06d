lissom_layer(onnx DEPENDS interpret)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(lissom_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

lissom_layer(tools DEPENDS driver)
target_include_directories(lissom_tools SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
lissom_optimize(quantize/histogram.cpp quantize/weights.cpp)

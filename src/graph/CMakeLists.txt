lissom_layer(graph DEPENDS kernel)
lissom_optimize(quantized_weights.cpp)

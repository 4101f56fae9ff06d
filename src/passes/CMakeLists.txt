lissom_layer(passes DEPENDS interpret)
lissom_optimize(fold_norms.cpp)

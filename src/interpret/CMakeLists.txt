lissom_layer(interpret DEPENDS graph runtime)
lissom_optimize(simulate/program.cpp simulate/intrinsics.cpp simulate/machine.cpp)

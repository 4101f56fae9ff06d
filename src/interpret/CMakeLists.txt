lissom_layer(interpret DEPENDS graph)
lissom_optimize(simulate/program.cpp simulate/intrinsics.cpp simulate/machine.cpp)

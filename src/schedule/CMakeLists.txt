lissom_layer(schedule DEPENDS text passes)
lissom_optimize(pack.cpp cpu/winograd_transforms.cpp)

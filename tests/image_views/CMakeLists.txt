# A layer for OpenCL's loader, which the Python tests name in $OPENCL_LAYERS.
add_library(image_views MODULE layer.cpp)
target_include_directories(image_views SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

# Once a test program has loaded this library, opening the driver by name finds it.
add_library(fake_cuda SHARED fake_cuda.cpp)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

# It comes with NVIDIA's nvidia-cuda-runtime wheel, or with the toolkit.
find_path(CUDA_INCLUDE_DIR cuda.h REQUIRED
  HINTS ${PROJECT_BINARY_DIR}/nvidia/cu13/include /usr/local/cuda/include)
target_include_directories(fake_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})

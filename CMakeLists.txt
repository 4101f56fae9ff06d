cmake_minimum_required(VERSION 3.22)
project(lissom VERSION 0.1.0 LANGUAGES C CXX)

option(LISSOM_TESTS "Build the C++ tests" OFF)
option(LISSOM_PYTHON "Build the Python package" ON)
set(LISSOM_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)
include(cmake/Headers.cmake)

# A folder sees only the headers of the folders that it names, and those come before it here.
foreach(layer base dim runtime kernel graph text interpret onnx passes offload schedule emit plan driver
    tools capi)
  add_subdirectory(src/${layer})
endforeach()

add_subdirectory(src/tensorrt)
add_subdirectory(cli)
add_subdirectory(ort-plugin)
if(LISSOM_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(LISSOM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

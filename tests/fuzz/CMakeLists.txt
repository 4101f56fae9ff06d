# A project of its own, since it needs Clang and only the layers that read files: `make fuzz`.
cmake_minimum_required(VERSION 3.22)
project(lissom_fuzz LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${root}/cmake/Toolchain.cmake)
include(${root}/cmake/Layers.cmake)

set(sanitizers address,undefined)
add_compile_options(-fsanitize=fuzzer-no-link,${sanitizers} -fno-sanitize-recover=all -g1 -w)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
set(layers dim runtime kernel graph text interpret onnx)
foreach(layer base ${layers})
  add_subdirectory(${root}/src/${layer} ${layer})
endforeach()

target_precompile_headers(lissom_base PRIVATE
  <algorithm> <functional> <map> <memory> <optional> <set> <span> <string> <unordered_map>
  <unordered_set> <variant> <vector> <fmt/core.h>)
foreach(layer ${layers})
  target_precompile_headers(lissom_${layer} REUSE_FROM lissom_base)
endforeach()

# Makes the program fuzz_<name> from <name>.cpp, any further sources, and a layer.
function(lissom_fuzzer name layer)
  add_executable(fuzz_${name} entry.cpp ${name}.cpp ${ARGN})
  target_compile_definitions(fuzz_${name} PRIVATE LISSOM_FUZZ_TARGET=read_${name})
  target_include_directories(fuzz_${name} PRIVATE ..)
  target_link_libraries(fuzz_${name} PRIVATE lissom_${layer})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer,${sanitizers})
endfunction()

lissom_fuzzer(lir text lir_mutator.cpp)
lissom_fuzzer(lsm runtime lsm_mutator.cpp)
lissom_fuzzer(onnx onnx onnx_mutator.cpp)

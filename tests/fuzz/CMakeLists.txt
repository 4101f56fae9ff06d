# A project of its own, since it needs Clang and only the layers below the parser: `make fuzz`.
cmake_minimum_required(VERSION 3.22)
project(lissom_fuzz LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
include(${root}/cmake/Toolchain.cmake)
include(${root}/cmake/Layers.cmake)

set(sanitizers address,undefined)
add_compile_options(-fsanitize=fuzzer-no-link,${sanitizers} -fno-sanitize-recover=all -w)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
foreach(layer base dim kernel graph text)
  add_subdirectory(${root}/src/${layer} ${layer})
endforeach()

target_precompile_headers(lissom_base PRIVATE
  <algorithm> <functional> <map> <memory> <optional> <set> <span> <string> <unordered_map>
  <unordered_set> <variant> <vector> <fmt/core.h>)
foreach(layer dim kernel graph text)
  target_precompile_headers(lissom_${layer} REUSE_FROM lissom_base)
endforeach()

add_executable(fuzz_parser mutator.cpp parser.cpp)
target_link_libraries(fuzz_parser PRIVATE lissom_text)
target_link_options(fuzz_parser PRIVATE -fsanitize=fuzzer,${sanitizers})

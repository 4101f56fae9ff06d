set(root ${PROJECT_BINARY_DIR}/layers/capi)
file(MAKE_DIRECTORY ${root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/capi SYMBOLIC)

add_library(lissom_headers INTERFACE)
target_include_directories(lissom_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(lissom_headers SYSTEM INTERFACE ${LISSOM_DLPACK_INCLUDE_DIR})

# All of the C API but compiling.
add_library(lissom_capi OBJECT
  context.cpp devices.cpp error.cpp functions.cpp model.cpp objects.cpp options.cpp state.cpp
  value.cpp)
target_include_directories(lissom_capi PUBLIC ${root})
target_link_libraries(lissom_capi PUBLIC lissom_headers lissom_runtime)
set_source_files_properties(devices.cpp PROPERTIES
  COMPILE_DEFINITIONS LISSOM_VERSION="${PROJECT_VERSION}")

# liblissom holds the runtime too, rather than linking liblissom_runtime: that way neither has to
# export C++ internals.
add_library(liblissom_runtime SHARED)
target_link_libraries(liblissom_runtime PRIVATE lissom_capi)
add_library(liblissom SHARED compiler.cpp ir.cpp read_models.cpp quantize.cpp)
target_link_libraries(liblissom PRIVATE lissom_capi lissom_tools lissom_text)

target_link_options(liblissom PRIVATE LINKER:--build-id)  # The cache tells builds apart by it.

foreach(library liblissom liblissom_runtime)
  set_target_properties(${library} PROPERTIES
    PREFIX "" SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_link_libraries(${library} PUBLIC lissom_headers)
  # The pool's threads never end, so their code must stay when a plugin that loaded it goes.
  target_link_options(${library} PRIVATE LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections)
  if(NOT LISSOM_SANITIZE)
    target_link_options(${library} PRIVATE LINKER:--no-undefined)
  endif()
endforeach()

# The headers that our own command line and Python module may use beside the public ones.
add_library(lissom_internal_headers INTERFACE)
target_include_directories(lissom_internal_headers INTERFACE
  ${root} ${PROJECT_BINARY_DIR}/layers/tools ${PROJECT_BINARY_DIR}/layers/runtime
  ${PROJECT_BINARY_DIR}/layers/base)

# TensorRT's families are not binary compatible, so these sources are compiled once for each.

# Makes the module for `family` in `folder`. The rest of the arguments are folders of headers.
function(lissom_tensorrt_module target family folder)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${target} MODULE ${here}/build.cpp ${here}/calls.cpp ${here}/run.cpp)
  target_include_directories(${target} SYSTEM PRIVATE ${ARGN} ${here}/cuda)
  target_include_directories(${target} PRIVATE
    ${PROJECT_BINARY_DIR}/layers/kernel ${PROJECT_BINARY_DIR}/layers/offload)
  target_link_libraries(${target} PRIVATE lissom_runtime)
  target_link_options(${target} PRIVATE LINKER:--version-script=${here}/exports.map)
  if(NOT LISSOM_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME lissom_tensorrt_${family} LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

include(Families.cmake)

set(LISSOM_TENSORRT_INCLUDE_DIRS "" CACHE STRING
  "Folders with TensorRT's headers, one for each family; if empty, the system's are looked for")
set(folders ${LISSOM_TENSORRT_INCLUDE_DIRS})
set(severity FATAL_ERROR)
if(NOT folders)
  find_path(system_headers NvInfer.h HINTS ENV TENSORRT_ROOT PATH_SUFFIXES include NO_CACHE)
  if(system_headers)
    set(folders ${system_headers})
    set(severity WARNING)  # Nobody asked for these.
  endif()
endif()

add_custom_target(tensorrt_modules)
foreach(folder ${folders})
  lissom_tensorrt_family(${folder} ${severity} family)
  if(NOT family)
    continue()
  elseif(TARGET tensorrt_${family})
    message(FATAL_ERROR "LISSOM_TENSORRT_INCLUDE_DIRS has two folders of the family ${family}.")
  endif()
  message(STATUS "The module for TensorRT ${family} uses the headers in ${folder}")
  lissom_tensorrt_module(tensorrt_${family} ${family} ${PROJECT_BINARY_DIR}/lib ${folder})
  add_dependencies(tensorrt_modules tensorrt_${family})
  install(TARGETS tensorrt_${family} LIBRARY DESTINATION lib COMPONENT compiler)
  install(TARGETS tensorrt_${family} LIBRARY DESTINATION lib COMPONENT runtime)
endforeach()
add_dependencies(liblissom tensorrt_modules)
add_dependencies(liblissom_runtime tensorrt_modules)

# Headers that Debian has only in versions that are too old. They come from conda-forge.

# Sets `variable` to a folder that has `header`: the one that the user names, or else `subfolder` of
# the package that matches `spec`, which is fetched into the build's folder `name`.
function(lissom_find_headers variable name spec subfolder header)
  set(${variable} "" CACHE PATH "A folder with ${header}; if empty, ${spec} is fetched")
  if(${variable})
    if(NOT EXISTS ${${variable}}/${header})
      message(FATAL_ERROR "${variable} is ${${variable}}, which has no ${header}.")
    endif()
    return()
  endif()
  set(folder ${PROJECT_BINARY_DIR}/${name}/${subfolder})
  if(NOT EXISTS ${folder}/${header})
    find_package(Python REQUIRED COMPONENTS Interpreter)
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fetch_conda_package.py
        ${spec} ${PROJECT_BINARY_DIR}/${name}
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not fetch ${spec} from conda-forge. Install py-rattler for "
        "${Python_EXECUTABLE}, or name a folder that has ${header} with -D${variable}.")
    endif()
  endif()
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

# Debian's DLPack has no bool and no versioned tensors.
lissom_find_headers(LISSOM_DLPACK_INCLUDE_DIR dlpack dlpack=1.3 include dlpack/dlpack.h)

# The oldest ONNX Runtime that takes our plugin. Nothing links its library.
lissom_find_headers(LISSOM_ONNXRUNTIME_INCLUDE_DIR onnxruntime "onnxruntime-cpp ==1.24.2 *cpu"
  include/onnxruntime/core/session onnxruntime_ep_c_api.h)
add_library(lissom_onnxruntime_headers INTERFACE)
target_include_directories(lissom_onnxruntime_headers SYSTEM INTERFACE
  ${LISSOM_ONNXRUNTIME_INCLUDE_DIR})

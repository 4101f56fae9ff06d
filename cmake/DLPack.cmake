# Debian's DLPack has no bool and no versioned tensors, so the header comes from conda-forge.
set(LISSOM_DLPACK_INCLUDE_DIR "" CACHE PATH
  "A folder with dlpack/dlpack.h, 1.3 or newer; if empty, the header is fetched")

if(NOT LISSOM_DLPACK_INCLUDE_DIR)
  set(LISSOM_DLPACK_INCLUDE_DIR ${PROJECT_BINARY_DIR}/dlpack/include)
  if(NOT EXISTS ${LISSOM_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h)
    find_package(Python REQUIRED COMPONENTS Interpreter)
    execute_process(
      COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/fetch_conda_package.py
        dlpack=1.3 ${PROJECT_BINARY_DIR}/dlpack
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not fetch DLPack's header from conda-forge. Install py-rattler "
        "for ${Python_EXECUTABLE}, or name a folder with -DLISSOM_DLPACK_INCLUDE_DIR.")
    endif()
  endif()
endif()

# find_package(lissom) gives lissom::runtime, and lissom::compiler if that is installed. A program
# links one of the two, and may name it as a component.

function(_lissom_import component library)
  get_filename_component(prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  set(file "${prefix}/lib/lib${library}.so.1")
  if(EXISTS "${file}" AND NOT TARGET lissom::${component})
    add_library(lissom::${component} SHARED IMPORTED)
    set_target_properties(lissom::${component} PROPERTIES IMPORTED_LOCATION "${file}"
      IMPORTED_SONAME lib${library}.so.1 INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include")
  endif()
endfunction()
_lissom_import(runtime lissom_runtime)
_lissom_import(compiler lissom)

foreach(_lissom_component ${lissom_FIND_COMPONENTS})
  if(TARGET lissom::${_lissom_component})
    set(lissom_${_lissom_component}_FOUND TRUE)
  elseif(lissom_FIND_REQUIRED_${_lissom_component})
    set(lissom_FOUND FALSE)
    set(lissom_NOT_FOUND_MESSAGE "The component ${_lissom_component} is not installed.")
  endif()
endforeach()

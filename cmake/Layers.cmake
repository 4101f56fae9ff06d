# Makes the library lissom_<name> from the sources under the current folder. Its headers are
# reached through a link in a folder of their own, so a layer that it does not depend on is
# not on its include path.
function(lissom_layer name)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  if(sources)
    add_library(lissom_${name} STATIC ${sources})
    set(scope PUBLIC)
  else()
    add_library(lissom_${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  target_include_directories(lissom_${name} ${scope} ${root})
  list(TRANSFORM ARG_DEPENDS PREPEND lissom_)
  target_link_libraries(lissom_${name} ${scope} ${ARG_DEPENDS})
endfunction()

# Compiles the named sources of the current folder with full optimisation.
function(lissom_optimize)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O3)
endfunction()

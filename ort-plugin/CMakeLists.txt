# All of the plugin but its link, so that the tests can make a copy that lets them in.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ort_plugin_objects OBJECT ${sources})
target_include_directories(ort_plugin_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(ort_plugin_objects PUBLIC ORT_API_MANUAL_INIT)
# The compiler and the runtime are liblissom's. Only a few small helpers come from the layers.
target_link_libraries(ort_plugin_objects PUBLIC
  lissom_onnxruntime_headers liblissom lissom_internal_headers lissom_onnx lissom_runtime)

# It lies in its Python package, which is importable from build/python.
set(package ${PROJECT_BINARY_DIR}/python/onnxruntime_ep_lissom)
file(MAKE_DIRECTORY ${package})
file(GLOB files ${PROJECT_SOURCE_DIR}/python/onnxruntime_ep_lissom/*.py
  ${PROJECT_SOURCE_DIR}/python/onnxruntime_ep_lissom/py.typed)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

add_library(ort_plugin MODULE)
target_link_libraries(ort_plugin PRIVATE ort_plugin_objects)
target_link_options(ort_plugin PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections)
if(NOT LISSOM_SANITIZE)
  target_link_options(ort_plugin PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(ort_plugin PROPERTIES OUTPUT_NAME onnxruntime_ep_lissom
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN;$ORIGIN/../lissom/lib")

install(TARGETS ort_plugin LIBRARY DESTINATION lib COMPONENT onnxruntime)
# With the component "python", the installation's prefix is the folder of the package lissom.
install(FILES ${files} DESTINATION ../onnxruntime_ep_lissom COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS ort_plugin LIBRARY DESTINATION ../onnxruntime_ep_lissom
  COMPONENT python EXCLUDE_FROM_ALL)

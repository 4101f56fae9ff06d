find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# The package is importable from this folder of the build.
set(package ${CMAKE_CURRENT_BINARY_DIR}/lissom)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS lissom/*.py lissom/*.pyi lissom/py.typed)
foreach(file ${files})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

Python_add_library(python_module MODULE
  native/functions.cpp native/ir.cpp native/module.cpp native/quantize.cpp native/run.cpp
  native/value.cpp)
target_compile_definitions(python_module PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(python_module PRIVATE liblissom lissom_internal_headers)
set_target_properties(python_module PROPERTIES
  OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)

# With the components "compiler" and "python", the installation's prefix is the package's folder.
install(TARGETS python_module LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${files} DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

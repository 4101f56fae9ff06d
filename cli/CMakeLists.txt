find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_path(JSON_INCLUDE_DIR nlohmann/json.hpp REQUIRED)
# Static, so that a wheel needs no minizip where it is installed.
find_library(MINIZIP_LIBRARY libminizip.a REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(cli commands.cpp graphviz.cpp inputs.cpp inspection.cpp main.cpp npy.cpp
  npy_strings.cpp output.cpp profile.cpp quantize.cpp trtexec.cpp zip.cpp)
target_include_directories(cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR} ${JSON_INCLUDE_DIR})
target_link_libraries(cli PRIVATE
  liblissom lissom_internal_headers lissom_base ${MINIZIP_LIBRARY} ZLIB::ZLIB)
set_target_properties(cli PROPERTIES OUTPUT_NAME lissom
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin INSTALL_RPATH $ORIGIN/../lib)
# These only parse arguments and print, and optimising their libraries' templates takes long.
set_source_files_properties(graphviz.cpp inspection.cpp main.cpp output.cpp profile.cpp
  quantize.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS cli RUNTIME DESTINATION bin COMPONENT compiler)

# The libraries as a package for CMake and pkg-config. Its files find the prefix from their own
# place, so it may be moved, and the component "runtime" is whole without the others.
include(CMakePackageConfigHelpers)

if(SKBUILD)  # A wheel cannot hold a link, and would get a second copy.
  set(without_link NAMELINK_SKIP)
endif()
install(TARGETS liblissom LIBRARY DESTINATION lib COMPONENT compiler ${without_link})
install(TARGETS liblissom_runtime LIBRARY DESTINATION lib COMPONENT runtime)
install(DIRECTORY include/lissom DESTINATION include COMPONENT runtime)
install(FILES ${LISSOM_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION include/dlpack
  COMPONENT runtime)

write_basic_package_version_file(lissom-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/lissom-config.cmake ${PROJECT_BINARY_DIR}/lissom-config-version.cmake
  DESTINATION lib/cmake/lissom COMPONENT runtime)

function(lissom_pkg_config name library description component)
  configure_file(cmake/lissom.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig COMPONENT ${component})
endfunction()
lissom_pkg_config(lissom-runtime lissom_runtime "Runs models that Lissom has compiled" runtime)
if(NOT SKBUILD)  # A wheel has no headers.
  lissom_pkg_config(lissom lissom "Compiles and runs ONNX models" compiler)
endif()

# The licences of what NOTICE lists, as the packages that this build took it from have them.
set(licenses share/doc/lissom)
install(FILES LICENSE NOTICE DESTINATION ${licenses} COMPONENT licenses)
foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libminizip-dev libpcre2-dev
    libprotozero-dev libxxhash-dev libzstd-dev llvm-19-dev nlohmann-json3-dev opencl-c-headers)
  file(REAL_PATH /usr/share/doc/${package}/copyright file)
  install(FILES ${file} DESTINATION ${licenses}/${package} COMPONENT licenses OPTIONAL)
endforeach()
foreach(package dlpack onnxruntime)
  install(FILES ${PROJECT_BINARY_DIR}/${package}/licenses/LICENSE DESTINATION ${licenses}/${package}
    COMPONENT licenses OPTIONAL)
endforeach()

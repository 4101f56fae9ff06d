lissom_layer(runtime DEPENDS dim)
lissom_optimize(file_layout.cpp cpu/pool.cpp)
set_source_files_properties(cpu/peaks.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")
target_link_libraries(lissom_runtime PRIVATE ${CMAKE_DL_LIBS})

# Only the headers of FlatBuffers and xxHash are used, so neither is needed where Lissom runs.
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_program(FLATC flatc REQUIRED)
add_custom_command(
  OUTPUT program_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums ${CMAKE_CURRENT_SOURCE_DIR}/program.fbs
  DEPENDS program.fbs)
target_sources(lissom_runtime PRIVATE program_generated.h)
target_include_directories(lissom_runtime SYSTEM
  PRIVATE ${CMAKE_CURRENT_BINARY_DIR} ${FLATBUFFERS_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR})

# Nor is OpenCL's library linked: it is opened when first needed.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
target_include_directories(lissom_runtime SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

# Static, so that it is not needed where Lissom runs either.
find_library(PCRE2_LIBRARY libpcre2-8.a REQUIRED)
target_link_libraries(lissom_runtime PRIVATE ${PCRE2_LIBRARY})

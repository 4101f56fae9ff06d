lissom_layer(emit DEPENDS kernel runtime)

# LLVM is linked statically, with its x86 back end only, and none of its symbols is exported: the
# process may hold another LLVM. Only its C API is used, whose headers cost nothing to compile.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "${LLVM_CONFIG} is of LLVM ${llvm_version}; Lissom needs 19 or newer")
endif()
ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_libraries --link-static --libfiles x86codegen passes)
find_library(ZLIB_LIBRARY z REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

target_include_directories(lissom_emit SYSTEM PRIVATE ${llvm_headers})
target_link_libraries(lissom_emit PRIVATE ${llvm_libraries} ${ZLIB_LIBRARY} ${ZSTD_ARCHIVE}
                                          ${CMAKE_DL_LIBS})
target_link_options(lissom_emit INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

lissom_layer(text DEPENDS graph)
target_include_directories(lissom_text SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

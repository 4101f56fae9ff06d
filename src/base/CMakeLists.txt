lissom_layer(base)
lissom_optimize(tensor.cpp)

# Only the headers of {fmt} are used, so that the libraries need no libfmt where they run.
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED)
target_include_directories(lissom_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
target_link_libraries(lissom_base PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

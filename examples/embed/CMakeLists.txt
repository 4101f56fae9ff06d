cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES C)

find_package(lissom 0.1 REQUIRED COMPONENTS runtime)
add_executable(embed embed.c)
target_link_libraries(embed PRIVATE lissom::runtime)

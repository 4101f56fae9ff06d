set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Models spend their time in generated code and the compiler in LLVM, so more optimisation here
# would only lengthen the build. Files with hot loops ask for more through lissom_optimize().
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# GNU ld takes many seconds over the static LLVM libraries.
find_program(MOLD mold)
if(MOLD AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12.1)
  add_link_options(-fuse-ld=mold)
endif()

if(LISSOM_SANITIZE)
  add_compile_options(-fsanitize=${LISSOM_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${LISSOM_SANITIZE})
endif()

find_package(Threads REQUIRED)

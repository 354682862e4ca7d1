cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX) # C++ only links LLVM.

option(KILN_TESTS "Build the tests, which need Check and NumPy" ON)
option(KILN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_FLAGS_RELEASE "-O2") # Assertions stay on: a crash is better than a wrong kernel.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Werror -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
if(KILN_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

# The compiler is one library, and each folder's CMakeLists.txt, where it has one, adds what that folder generates.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS support/*.c grammar/*.c compiler/*.c codegen/*.c)
add_library(kiln_compiler STATIC ${compiler_sources})
target_link_libraries(kiln_compiler PUBLIC m)

foreach(folder grammar compiler codegen runtime cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

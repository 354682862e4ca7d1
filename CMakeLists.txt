cmake_minimum_required(VERSION 3.25)
project(Kiln VERSION 0.1.0 LANGUAGES C CXX) # C++ only links LLVM.

option(KILN_TESTS "Build the tests, which need Check and NumPy" ${PROJECT_IS_TOP_LEVEL})
option(KILN_PYTHON "Build the Python package, where Python's headers are found" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WERROR "Treat the C compiler's warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(KILN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KILN_FUZZ "Link the libFuzzer targets, which need clang" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2") # Assertions stay on: a crash is better than a wrong kernel.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${KILN_WERROR}>:-Werror> -ffp-contract=off)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
if(KILN_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(KILN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# The compiler is one library, and each folder's CMakeLists.txt, where it has one, adds what that folder generates.
file(GLOB_RECURSE compiler_sources CONFIGURE_DEPENDS support/*.c system/*.c grammar/*.c compiler/*.c codegen/*.c)
add_library(kiln_compiler STATIC ${compiler_sources})
target_link_libraries(kiln_compiler PUBLIC m)

foreach(folder grammar compiler codegen runtime cli stand_in cmake)
  add_subdirectory(${folder})
endforeach()

if(KILN_PYTHON AND NOT KILN_SANITIZE)
  add_subdirectory(python)
endif()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

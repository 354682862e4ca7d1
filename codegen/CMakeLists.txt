# LLVM 22, linked statically and only in the parts that Kiln calls, so that the installed compiler stands alone.
set(llvm_advice "On Debian or Ubuntu, install llvm-22-dev; elsewhere, pass -DLLVM_CONFIG=/path/to/llvm-config.")
find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config DOC "The llvm-config of LLVM 22")
if(NOT LLVM_CONFIG)
  message(FATAL_ERROR "Kiln needs LLVM 22, and found neither llvm-config-22 nor llvm-config. ${llvm_advice}")
endif()

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} RESULT_VARIABLE failed OUTPUT_VARIABLE answer ERROR_VARIABLE problem
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    unset(LLVM_CONFIG CACHE)
    message(FATAL_ERROR "Kiln needs LLVM 22's static libraries, but llvm-config failed: ${problem} ${llvm_advice}")
  endif()
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
ask_llvm(llvm_include --includedir)
if(NOT llvm_version MATCHES "^22\\." OR NOT EXISTS ${llvm_include}/llvm-c/Core.h)
  set(found "${LLVM_CONFIG} is version ${llvm_version}")
  unset(LLVM_CONFIG CACHE)
  message(FATAL_ERROR "Kiln needs LLVM 22 with its headers; ${found}. ${llvm_advice}")
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(llvm_host x86codegen)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(llvm_host aarch64codegen)
else()
  message(FATAL_ERROR "Kiln runs on x86-64 and AArch64, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
ask_llvm(llvm_libraries --link-static --libfiles nvptx ${llvm_host} passes)
separate_arguments(llvm_libraries UNIX_COMMAND "${llvm_libraries}")

find_library(ZLIB_ARCHIVE NAMES libz.a z)
find_library(ZSTD_ARCHIVE NAMES libzstd.a zstd)
if(NOT ZLIB_ARCHIVE OR NOT ZSTD_ARCHIVE)
  message(FATAL_ERROR "LLVM needs zlib and zstd. On Debian or Ubuntu, install zlib1g-dev and libzstd-dev.")
endif()

# Naming C++ as the archives' language makes CMake link whatever uses them with the C++ driver.
find_package(Threads REQUIRED)
list(POP_FRONT llvm_libraries llvm_first_library)
add_library(kiln_llvm STATIC IMPORTED GLOBAL)
set_target_properties(kiln_llvm PROPERTIES IMPORTED_LOCATION ${llvm_first_library}
                                           IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
target_link_libraries(kiln_llvm INTERFACE ${llvm_libraries} ${ZLIB_ARCHIVE} ${ZSTD_ARCHIVE} Threads::Threads
                                          ${CMAKE_DL_LIBS})
if(APPLE)
  target_link_options(kiln_llvm INTERFACE LINKER:-dead_strip)
else()
  target_link_options(kiln_llvm INTERFACE LINKER:--gc-sections -static-libstdc++ -static-libgcc)
endif()
target_include_directories(kiln_compiler SYSTEM PRIVATE ${llvm_include})
target_link_libraries(kiln_compiler PUBLIC kiln_llvm)

# libclang is loaded at run time, and only to import a C header.
ask_llvm(llvm_libdir --libdir)
find_file(LIBCLANG NAMES libclang-22.so.1 libclang.so.22.1 libclang.so libclang.dylib PATHS ${llvm_libdir} NO_DEFAULT_PATH
          DOC "The libclang that kiln loads")
if(NOT LIBCLANG OR NOT EXISTS ${llvm_include}/clang-c/Index.h)
  message(FATAL_ERROR "Kiln needs libclang 22 with its headers. On Debian or Ubuntu, install libclang-22-dev.")
endif()
set_source_files_properties(${PROJECT_SOURCE_DIR}/compiler/front/libclang.c TARGET_DIRECTORY kiln_compiler
                            PROPERTIES COMPILE_DEFINITIONS "LIBCLANG_PATH=\"${LIBCLANG}\"")

# The math library's text, as the bytes of a C initialiser.
file(READ finish/math.tile math_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," math_bytes "${math_bytes}")
file(CONFIGURE OUTPUT finish/math_tile.inc CONTENT "${math_bytes}\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS finish/math.tile)

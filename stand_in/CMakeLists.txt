# The stand-in for Metal is part of the command, and also a library that other programs can load. A Mac has Metal itself.
if(APPLE)
  return()
endif()

file(GLOB stand_in_sources CONFIGURE_DEPENDS *.c)
add_library(stand_in_objects OBJECT ${stand_in_sources})
set_target_properties(stand_in_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
set(header ${CMAKE_CURRENT_SOURCE_DIR}/metal_stdlib)
set_source_files_properties(shader.c PROPERTIES OBJECT_DEPENDS ${header}
                                                 COMPILE_DEFINITIONS "METAL_STDLIB_PATH=\"${header}\"")
# AddressSanitizer cannot follow a switch of stacks.
set_source_files_properties(dispatch.c machine.c races.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
target_link_libraries(kiln_command PRIVATE stand_in_objects)

file(GLOB support_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/support/*.c ${PROJECT_SOURCE_DIR}/system/*.c)
add_library(kiln_stand_in SHARED ${support_sources})
set_target_properties(kiln_stand_in PROPERTIES C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
ask_llvm(llvm_include --includedir)
ask_llvm(llvm_support --link-static --libfiles support) # For the cache's hash.
separate_arguments(llvm_support UNIX_COMMAND "${llvm_support}")
target_include_directories(kiln_stand_in SYSTEM PRIVATE ${llvm_include})
# Kernels find their math functions in the process.
target_link_libraries(kiln_stand_in PRIVATE stand_in_objects ${llvm_support} ${CMAKE_DL_LIBS} pthread -Wl,--no-as-needed m)
target_link_options(kiln_stand_in PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS kiln_stand_in LIBRARY DESTINATION lib)

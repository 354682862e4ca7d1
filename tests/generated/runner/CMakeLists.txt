file(GLOB runner_sources CONFIGURE_DEPENDS *.c)
add_library(runner_objects OBJECT ${runner_sources})
set_source_files_properties(devices.c PROPERTIES OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/kiln.h
                            COMPILE_DEFINITIONS "RUNTIME_HEADER_PATH=\"${PROJECT_SOURCE_DIR}/runtime/kiln.h\"")

function(add_runner name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE runner_objects stand_in_objects kiln_cli $<LINK_LIBRARY:WHOLE_ARCHIVE,kiln>)
  target_link_options(${name} PRIVATE LINKER:--dynamic-list=${PROJECT_SOURCE_DIR}/cli/exports.list)
endfunction()
add_runner(run_cases)

# planted.py writes here a copy of one of the compiler's files with a fault in it, which the linker then prefers.
set(planted ${PROJECT_BINARY_DIR}/planted.c)
if(NOT EXISTS ${planted})
  file(TOUCH ${planted})
endif()
set_source_files_properties(${planted} PROPERTIES COMPILE_OPTIONS -w)
add_runner(run_cases_planted EXCLUDE_FROM_ALL ${planted})

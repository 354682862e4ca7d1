# Every test is found by its place: see docs/testing.md.
find_package(PkgConfig REQUIRED)
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)

function(has_numpy result candidate)
  execute_process(COMMAND ${candidate} -c "import numpy" RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(PYTHON_WITH_NUMPY python3 VALIDATOR has_numpy REQUIRED)

function(add_kiln_test name label)
  add_test(NAME ${label}/${name} COMMAND ${ARGN})
  set_tests_properties(${label}/${name} PROPERTIES LABELS ${label} TIMEOUT 900 ENVIRONMENT
    "KILN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kiln;XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache")
endfunction()

add_library(unit_main OBJECT unit/main.c)
target_link_libraries(unit_main PUBLIC PkgConfig::CHECK $<TARGET_NAME_IF_EXISTS:kiln_cli> kiln_compiler $<TARGET_NAME_IF_EXISTS:kiln>)
file(GLOB suites CONFIGURE_DEPENDS unit/*_test.c)
if(APPLE) # A Mac has neither the stand-in nor CUDA.
  list(FILTER suites EXCLUDE REGEX "/(stand_in|cuda)_test\\.c$")
endif()
foreach(suite ${suites})
  get_filename_component(program ${suite} NAME_WE)
  add_executable(${program} ${suite})
  target_link_libraries(${program} PRIVATE unit_main)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  string(REGEX REPLACE "_test$" "" name ${program})
  add_kiln_test(${name} unit ${program})
endforeach()
if(NOT APPLE)
  add_subdirectory(generated/runner)
  add_subdirectory(mock)
  target_compile_definitions(stand_in_test PRIVATE STAND_IN="$<TARGET_FILE:kiln_stand_in>")
  add_dependencies(stand_in_test kiln_stand_in)
endif()

add_subdirectory(fuzz)

file(GLOB areas CONFIGURE_DEPENDS files/*)
foreach(area ${areas})
  get_filename_component(name ${area} NAME)
  add_kiln_test(${name} files ${PYTHON_WITH_NUMPY} ${CMAKE_CURRENT_SOURCE_DIR}/run_files.py ${area})
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS python/test_*.py)
foreach(script ${scripts})
  get_filename_component(module ${script} NAME_WE)
  string(REGEX REPLACE "^test_" "" name ${module})
  add_kiln_test(${name} python ${PYTHON_WITH_NUMPY} -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/python -p ${module}.py)
endforeach()

# These take minutes or gigabytes, so they run only under `ctest -C Slow`.
file(GLOB scripts CONFIGURE_DEPENDS python/slow_*.py)
foreach(script ${scripts})
  get_filename_component(module ${script} NAME_WE)
  string(REPLACE "slow_" "slow/" name ${module})
  add_test(NAME ${name} CONFIGURATIONS Slow COMMAND ${PYTHON_WITH_NUMPY} ${script})
  set_tests_properties(${name} PROPERTIES LABELS slow TIMEOUT 3600 ENVIRONMENT
                                          KILN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kiln)
endforeach()

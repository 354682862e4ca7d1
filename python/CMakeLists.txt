# The package is laid out in the build folder as it is in a wheel, so PYTHONPATH=build/python imports it.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD)
  message(FATAL_ERROR "The Python package needs Python's headers. On Debian or Ubuntu, install python3-dev.")
elseif(NOT Python_FOUND)
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/kiln)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(kiln_python MODULE ${native_sources})
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                             LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(kiln_python PRIVATE Py_LIMITED_API=0x030B0000)
target_include_directories(kiln_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_link_libraries(kiln_python PRIVATE kiln)
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL)
add_dependencies(kiln_python kiln_command)

file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kiln kiln/*.py kiln/*.pyi kiln/py.typed)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kiln/${module} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS kiln_python LIBRARY DESTINATION .)
endif()

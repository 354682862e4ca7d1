# kiln_add_kernels(TARGET a.tile ... [DEVICES cuda cpu] [DEFINES NAME=VALUE ...] [INCLUDE_DIRS DIR ...]
#                  [TUNING FILE] [OPTIONS WORD ...] [SHARED_RUNTIME])
#
# Builds each file into TARGET, which can then include "a.h" and is linked to libkiln. See docs/installing.md.
function(kiln_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg SHARED_RUNTIME "TUNING" "DEVICES;DEFINES;INCLUDE_DIRS;OPTIONS")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT TARGET ${target})
    message(FATAL_ERROR "kiln_add_kernels: '${target}' is not a target.")
  elseif(NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kiln_add_kernels: no .tile file is given for '${target}'.")
  elseif(NOT "C" IN_LIST languages OR NOT CMAKE_C_COMPILE_OBJECT)
    message(FATAL_ERROR "kiln_add_kernels: the launchers are C, so add C to the LANGUAGES of your project().")
  endif()
  get_target_property(home ${target} SOURCE_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    message(FATAL_ERROR "kiln_add_kernels: call it in the CMakeLists.txt that defines '${target}'.")
  endif()

  if(NOT arg_DEVICES)
    set(arg_DEVICES cuda cpu)
  endif()
  list(JOIN arg_DEVICES , devices)
  list(TRANSFORM arg_DEFINES PREPEND -D)
  set(flags --target=${devices} ${arg_DEFINES} ${arg_OPTIONS})
  foreach(folder IN LISTS arg_INCLUDE_DIRS)
    cmake_path(ABSOLUTE_PATH folder)
    list(APPEND flags -I${folder})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  endforeach()
  if(arg_TUNING)
    cmake_path(ABSOLUTE_PATH arg_TUNING)
    list(APPEND flags --tuning=${arg_TUNING})
  endif()

  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${target}.kiln)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM LAST_ONLY name)
    set(outputs ${generated}/${name}.c ${generated}/${name}.h)
    get_target_property(sources ${target} SOURCES)
    if("${generated}/${name}.h" IN_LIST sources)
      message(FATAL_ERROR "kiln_add_kernels: two files of '${target}' would make ${name}.h; rename one.")
    endif()
    if("cpu" IN_LIST arg_DEVICES)
      list(APPEND outputs ${generated}/${name}.cpu.o)
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND Kiln::compiler build ${source} -o ${generated}/${name} --depfile ${generated}/${name}.d ${flags}
      DEPENDS ${source} ${arg_TUNING} Kiln::compiler
      DEPFILE ${generated}/${name}.d
      COMMENT "Building the kernels of ${name}"
      VERBATIM)
    target_sources(${target} PRIVATE ${outputs})
  endforeach()

  set(runtime Kiln::kiln)
  if(arg_SHARED_RUNTIME)
    set(runtime Kiln::shared)
  endif()
  # As properties, these suit a target whichever form of target_link_libraries its own calls take.
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${generated}>)
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${runtime})
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${runtime})
endfunction()

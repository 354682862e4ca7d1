# The language's lexer and parser. A generated file belongs to this folder, so a target here builds it for the library.
find_program(BISON bison REQUIRED)
find_program(RE2C re2c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/parser.c ${CMAKE_CURRENT_BINARY_DIR}/lexer.c)
add_custom_command(
  OUTPUT parser.c parser.h
  COMMAND ${BISON} -Wall -Werror --header=parser.h -o parser.c ${CMAKE_CURRENT_SOURCE_DIR}/parser.y
  DEPENDS parser.y
  VERBATIM)
add_custom_command(
  OUTPUT lexer.c
  COMMAND ${RE2C} -W --no-generation-date -o lexer.c ${CMAKE_CURRENT_SOURCE_DIR}/lexer.re
  DEPENDS lexer.re
  VERBATIM)
add_custom_target(kiln_grammar DEPENDS ${generated})

add_dependencies(kiln_compiler kiln_grammar)
target_sources(kiln_compiler PRIVATE ${generated})
set_source_files_properties(${generated} TARGET_DIRECTORY kiln_compiler PROPERTIES GENERATED TRUE)
set_source_files_properties(${generated} TARGET_DIRECTORY kiln_compiler PROPERTIES COMPILE_OPTIONS
                                                                                   -Wno-unused-but-set-variable)

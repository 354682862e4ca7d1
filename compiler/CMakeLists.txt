# The lexer and the parser of IR text.
find_package(BISON 3.6 REQUIRED)
find_program(RE2C re2c REQUIRED)

set(from ${PROJECT_SOURCE_DIR}/grammar/kir)
set(to ${PROJECT_BINARY_DIR}/grammar/kir)
file(MAKE_DIRECTORY ${to})
add_custom_command(
  OUTPUT ${to}/parser.c ${to}/parser.h
  COMMAND ${BISON_EXECUTABLE} -Wall -Werror --defines=${to}/parser.h -o ${to}/parser.c ${from}/parser.y
  DEPENDS ${from}/parser.y)
add_custom_command(
  OUTPUT ${to}/lexer.c
  COMMAND ${RE2C} -W -Werror --no-generation-date -o ${to}/lexer.c ${from}/lexer.re
  DEPENDS ${from}/lexer.re)

add_library(kir_grammar OBJECT ${to}/parser.c ${to}/parser.h ${to}/lexer.c)
target_compile_options(kir_grammar PRIVATE -Wno-unused-but-set-variable) # Bison's error counter.
target_sources(kiln_compiler PRIVATE $<TARGET_OBJECTS:kir_grammar>)

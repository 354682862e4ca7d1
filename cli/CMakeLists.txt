file(GLOB cli_sources CONFIGURE_DEPENDS */*.c)
add_library(kiln_cli STATIC ${cli_sources})
target_link_libraries(kiln_cli PUBLIC kiln_compiler)

# The runtime that `build --shared` links into users' libraries, which no sanitizer may follow.
set(embedded_runtime kiln)
if(KILN_SANITIZE)
  set(embedded_runtime kiln_unsanitized)
  add_library(kiln_unsanitized STATIC $<TARGET_PROPERTY:kiln,SOURCES>)
  target_compile_options(kiln_unsanitized PRIVATE -fno-sanitize=all -fPIC)
endif()
set(runtime_header ${PROJECT_SOURCE_DIR}/runtime/kiln.h)
set(runtime_archive ${CMAKE_CURRENT_BINARY_DIR}/embedded_libkiln.a)
add_custom_command(OUTPUT ${runtime_archive} DEPENDS ${embedded_runtime}
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:${embedded_runtime}> ${runtime_archive})
set_source_files_properties(compile/library.c PROPERTIES OBJECT_DEPENDS "${runtime_header};${runtime_archive}"
  COMPILE_DEFINITIONS "RUNTIME_HEADER_PATH=\"${runtime_header}\";RUNTIME_ARCHIVE_PATH=\"${runtime_archive}\"")

# Kernels that the command loads call its own runtime, so it holds all of that and exports it.
add_executable(kiln_command main.c)
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln EXPORT_NAME compiler)
add_executable(Kiln::compiler ALIAS kiln_command)
target_compile_definitions(kiln_command PRIVATE KILN_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(kiln_command PRIVATE kiln_cli $<LINK_LIBRARY:WHOLE_ARCHIVE,kiln>)
if(APPLE)
  target_link_options(kiln_command PRIVATE "LINKER:-exported_symbol,_kiln_*")
else()
  target_link_options(kiln_command PRIVATE LINKER:--dynamic-list=${CMAKE_CURRENT_SOURCE_DIR}/exports.list)
endif()

install(TARGETS kiln_command EXPORT KilnTargets RUNTIME DESTINATION bin)

find_package(Threads REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS *.c)
add_library(kiln STATIC ${runtime_sources})
set_target_properties(kiln PROPERTIES POSITION_INDEPENDENT_CODE ON ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(kiln PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(kiln PUBLIC m ${CMAKE_DL_LIBS} Threads::Threads)

install(TARGETS kiln ARCHIVE DESTINATION lib)
install(FILES kiln.h DESTINATION include)

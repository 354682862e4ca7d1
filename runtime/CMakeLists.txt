find_package(Threads REQUIRED)

file(GLOB runtime_sources CONFIGURE_DEPENDS *.c)
add_library(kiln STATIC ${runtime_sources})
set_target_properties(kiln PROPERTIES POSITION_INDEPENDENT_CODE ON ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_library(Kiln::kiln ALIAS kiln)

# It has no libkiln.so beside libkiln.a, so that -lkiln makes a program that runs wherever it is copied.
add_library(kiln_shared SHARED ${runtime_sources})
set_target_properties(kiln_shared PROPERTIES OUTPUT_NAME kiln EXPORT_NAME shared SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(Kiln::shared ALIAS kiln_shared)

foreach(library kiln kiln_shared)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  target_link_libraries(${library} PUBLIC m ${CMAKE_DL_LIBS} Threads::Threads)
endforeach()

install(TARGETS kiln kiln_shared EXPORT KilnTargets ARCHIVE DESTINATION lib LIBRARY DESTINATION lib NAMELINK_SKIP
        INCLUDES DESTINATION include)
install(FILES kiln.h DESTINATION include)

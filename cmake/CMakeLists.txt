# What other projects use: kiln_add_kernels, the installed CMake and pkg-config files, and the Debian package.
include(KilnAddKernels.cmake)
include(CMakePackageConfigHelpers)

write_basic_package_version_file(KilnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT KilnTargets NAMESPACE Kiln:: DESTINATION lib/cmake/Kiln)
install(FILES KilnConfig.cmake KilnAddKernels.cmake ${CMAKE_CURRENT_BINARY_DIR}/KilnConfigVersion.cmake
        DESTINATION lib/cmake/Kiln)

configure_file(kiln.pc.in kiln.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln.pc DESTINATION lib/pkgconfig)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/kiln RENAME copyright)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME kiln)
  set(CPACK_PACKAGE_CONTACT "The Kiln project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compiler of kernels in index notation for GPUs and CPUs")
  set(CPACK_PACKAGE_DESCRIPTION "The kiln command, libkiln, and their files for CMake and pkg-config.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libclang1-22, libclang-common-22-dev")
  include(CPack)
endif()

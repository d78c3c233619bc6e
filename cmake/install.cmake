include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/spmdcheck")
# Every release keeps the interface of the ones before it.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/spmdcheck-config-version.cmake"
                                 COMPATIBILITY AnyNewerVersion)
install(EXPORT spmdcheck-targets NAMESPACE spmdcheck:: DESTINATION "${package_dir}")
install(FILES cmake/spmdcheck-config.cmake cmake/plugin.cmake cmake/gate.cmake
              "${PROJECT_BINARY_DIR}/spmdcheck-config-version.cmake" DESTINATION "${package_dir}")

# The libraries, their headers, and the package that find_package(ricci) reads. The tree may be moved once installed.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ricci)
# Before 1.0, a minor version may break the interface.
write_basic_package_version_file(ricci-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS ricci ricci_c EXPORT ricci-targets COMPONENT ricci INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ricci TYPE INCLUDE COMPONENT ricci)
install(EXPORT ricci-targets NAMESPACE ricci:: DESTINATION ${package_folder} COMPONENT ricci)
install(FILES cmake/ricci-config.cmake ${PROJECT_BINARY_DIR}/ricci-config-version.cmake DESTINATION ${package_folder}
        COMPONENT ricci)

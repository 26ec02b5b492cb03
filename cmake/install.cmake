# The installed package, and its tarball. Nothing here is compiled, or names a path of this machine.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/ferry")
set(simulator_dir "${CMAKE_INSTALL_DATADIR}/ferry/sim")
set(c_dir "${CMAKE_INSTALL_DATADIR}/ferry/c")

install(DIRECTORY include/ferry/sim DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/ferry" COMPONENT simulator)
install(DIRECTORY sim/ DESTINATION "${simulator_dir}" COMPONENT simulator)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
install(DIRECTORY include/ferry bindings/c/include/ferry DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" PATTERN sim EXCLUDE)
install(DIRECTORY bindings/c/ DESTINATION "${c_dir}" PATTERN include EXCLUDE)
install(TARGETS ferry ferry_headers EXPORT ferry-targets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT ferry-targets NAMESPACE ferry:: DESTINATION "${package_dir}")

configure_package_config_file(cmake/ferry-config.cmake.in ferry-config.cmake INSTALL_DESTINATION "${package_dir}"
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR simulator_dir c_dir NO_SET_AND_CHECK_MACRO)
# No release breaks a program.
write_basic_package_version_file(ferry-config-version.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES "${PROJECT_BINARY_DIR}/ferry-config.cmake" "${PROJECT_BINARY_DIR}/ferry-config-version.cmake"
              cmake/ferry_c.cmake cmake/ferry_compiled.cmake cmake/ferry_simulation.cmake cmake/ferry_toolkit.cmake
        DESTINATION "${package_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "ferry-${PROJECT_VERSION}")
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/[.]git/" "^${PROJECT_SOURCE_DIR}/build/" "^${PROJECT_BINARY_DIR}/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()

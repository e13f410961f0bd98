# Installs the headers, the single header, and what find_package and pkg-config read. No file names the prefix.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(DIRECTORY include/tenweld TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tenweld)

set(TENWELD_PACKAGE_DIR ${CMAKE_INSTALL_DATADIR}/cmake/tenweld CACHE STRING "Where to install the CMake package")
write_basic_package_version_file(tenweld-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(TARGETS tenweld EXPORT tenweld-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tenweld-targets NAMESPACE tenweld:: DESTINATION ${TENWELD_PACKAGE_DIR})
install(FILES cmake/tenweld-config.cmake cmake/nvcc.cmake cmake/requirements.cmake
              ${PROJECT_BINARY_DIR}/tenweld-config-version.cmake DESTINATION ${TENWELD_PACKAGE_DIR})

file(RELATIVE_PATH includes_from_pc_file ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tenweld.pc.in tenweld.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenweld.pc DESTINATION ${CMAKE_INSTALL_DATADIR}/pkgconfig)

# Written while installing, so that it is never stale and there is nothing to build.
install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" \"-DOUTPUT=${PROJECT_BINARY_DIR}/single_header/tenweld.hpp\"
                                      -P \"${PROJECT_SOURCE_DIR}/cmake/single_header.cmake\" COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY ${PROJECT_BINARY_DIR}/single_header DESTINATION ${CMAKE_INSTALL_DATADIR}/tenweld)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tenweld-${PROJECT_VERSION})
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git" "^${PROJECT_SOURCE_DIR}/build")
  include(CPack)
endif()

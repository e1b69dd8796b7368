# The .deb and the tarball. The wheel is described in pyproject.toml.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The profrun project")
set(CPACK_PACKAGE_DESCRIPTION
    "profrun launches the job's ranks, prints their progress, captures the steps asked for,
and writes a report for each rank. The training script does not change.")
set(CPACK_PACKAGE_FILE_NAME profrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3 (>= 3.10)")
if(PROFRUN_GLIBC)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${PROFRUN_GLIBC}), zlib1g")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)

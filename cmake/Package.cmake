include(GNUInstallDirs)

set(shared ${CMAKE_INSTALL_DATADIR}/twinvm)
install(TARGETS twinvm)
install(FILES ${PROJECT_BINARY_DIR}/twinvm.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/completion.bash RENAME twinvm
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES guest/twinvm.h TYPE INCLUDE)
install(FILES guest/twinvm.h guest/twinvm-mode.c DESTINATION ${shared}/guest)
install(DIRECTORY images DESTINATION ${shared} USE_SOURCE_PERMISSIONS PATTERN nested-* EXCLUDE)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/twinvm)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/twinvm)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME twinvm)
set(CPACK_PACKAGE_CONTACT "The TwinVM project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Monitor that runs a program or Linux image in lockstep")
set(CPACK_PACKAGE_DESCRIPTION "TwinVM runs two copies of a guest on two cores and compares them.
A flipped bit is caught and rolled back before a wrong byte leaves the machine.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# For disk images and the nested host, and then for the image recipes.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "qemu-utils, grub-common, qemu-system-x86, cpio, kmod, xz-utils")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, libc6-dev, bash-completion")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gdb, mmdebstrap")
include(CPack)

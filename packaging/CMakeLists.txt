# What `cmake --install` and the two .deb files hold.
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME node)
install(FILES ../LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/dsec-vm COMPONENT vm)

set(programs dsec dsec-bench dsec-snapshotter dsec-sync dsecfsd mkdsec-layer mount.dsec)
# `dsec` finds dsec-client, dsec-server and dsec-agent beside itself.
install(TARGETS ${programs} dsec-client dsec-server)
if(TARGET dsec-agent)
  install(TARGETS dsec-agent)
endif()

# Each program describes itself, so these cannot fall behind its flags.
if(CMAKE_CROSSCOMPILING)
  set(programs)
endif()
foreach(program ${programs})
  set(section 1)
  if(program MATCHES "^(dsecfsd|dsec-snapshotter|mount.dsec)$")
    set(section 8)
  endif()
  set(made ${CMAKE_CURRENT_BINARY_DIR}/${program})
  add_custom_command(OUTPUT ${made}.${section}.gz ${made}.bash ${made}.zsh
    DEPENDS ${program} dsec-client
    COMMAND ${program} --describe man > ${made}.${section}
    COMMAND gzip -9nf ${made}.${section}
    COMMAND ${program} --describe bash > ${made}.bash
    COMMAND ${program} --describe zsh > ${made}.zsh)
  list(APPEND manuals ${made}.bash)
  install(FILES ${made}.${section}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  install(FILES ${made}.bash RENAME ${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${made}.zsh RENAME _${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
endforeach()
add_custom_target(manuals ALL DEPENDS ${manuals})

install(FILES ../README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/dsec)
install(FILES ../LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/dsec)
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/dsec)
install(FILES needrestart.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/dsec)
install(FILES ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/dsec)
# They name programs without a path, which systemd looks up under both /usr and /usr/local.
install(FILES dsec.service dsec-sandboxes.service dsec-snapshotter.service dsecfsd.service
              dsec-gc.service dsec-gc.timer
        DESTINATION lib/systemd/system)

# mount(8) looks for its helpers in /sbin alone.
file(CREATE_LINK ../${CMAKE_INSTALL_BINDIR}/mount.dsec ${CMAKE_CURRENT_BINARY_DIR}/mount.dsec SYMBOLIC)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mount.dsec TYPE SBIN)
install(CODE [[if(NOT CMAKE_INSTALL_PREFIX STREQUAL /usr)
  message(STATUS "For mount -t dsec and fstab: ln -s ${CMAKE_INSTALL_PREFIX}/bin/mount.dsec /sbin/")
endif()]])

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME dsec)
set(CPACK_PACKAGE_CONTACT "The DSec maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sandboxes from images that were never downloaded")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Builds EROFS layers into a deduplicating store, and mounts them on nodes that\nfetch file data as it is read.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
# The libraries and their versions are those of the distribution that it is built on.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_NODE_PACKAGE_NAME dsec)
set(CPACK_DEBIAN_NODE_PACKAGE_RECOMMENDS "ca-certificates, e2fsprogs, erofs-utils")
# apt does not remove a suggested package that an earlier release had it install.
set(CPACK_DEBIAN_NODE_PACKAGE_SUGGESTS
    "buildah, dsec-vm, fuse3, qemu-system-x86, qemu-utils, slirp4netns")
set(CPACK_DEBIAN_VM_PACKAGE_DEPENDS "dsec, qemu-system-x86, qemu-utils, slirp4netns")
set(CPACK_DEBIAN_VM_DESCRIPTION "Installs what the backends microvm and vm need.")
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_EXTRA
    ${CMAKE_CURRENT_SOURCE_DIR}/postinst ${CMAKE_CURRENT_SOURCE_DIR}/prerm)
set(CPACK_DEBIAN_NODE_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)

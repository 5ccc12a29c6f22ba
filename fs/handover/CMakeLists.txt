dsec_module(
  INTERFACE held_descriptors.h request_journal.h systemd_descriptors.h
  USES layerstore/core
  LINKS PkgConfig::fuse3 PkgConfig::libsystemd)

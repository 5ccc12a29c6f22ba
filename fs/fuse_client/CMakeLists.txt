dsec_module(
  INTERFACE tree_mount.h
  USES fs/client
  LINKS PkgConfig::fuse3)

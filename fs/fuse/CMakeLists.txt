dsec_module(
  INTERFACE device_files.h fuse_connection.h served_tree.h tree_operations.h
  USES fs/handover fs/layer
  LINKS PkgConfig::fuse3)

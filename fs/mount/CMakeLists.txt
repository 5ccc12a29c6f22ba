dsec_module(
  INTERFACE lease_table.h mount_table.h tree_table.h
  USES fs/fuse)

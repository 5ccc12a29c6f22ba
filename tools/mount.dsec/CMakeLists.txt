dsec_program(mount.dsec
  USES fs/fuse_client tools/common)

dsec_folders(
  log handover cache client fuse_client fetch readahead layer prefetch fuse mount daemon snapshotter)

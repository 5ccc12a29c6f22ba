# What a program needs in order to mount. It calls neither libcurl, RocksDB nor libfuse.
dsec_library(dsec_fs_client
  SOURCES environment_mount.cc node_checks.cc node_client.cc node_root.cc overlay.cc
  LINKS dsec_layerstore)

# From a read of a layer's device to verified bytes.
dsec_library(dsec_fs_read
  SOURCES
    chunk_cache.cc chunk_index.cc device.cc fetcher.cc layer.cc layer_files.cc layer_table.cc
    metered_store.cc node_cache.cc page_warmer.cc prefetch.cc profile_player.cc profile_recorder.cc
    read_ahead.cc read_around.cc run_apart.cc supply.cc trace_mapping.cc
  LINKS dsec_layerstore spdlog::spdlog ${ROCKSDB_LIBRARY})

# The daemon around it.
dsec_library(dsec_fs_daemon
  SOURCES
    control_server.cc erofs_mount.cc fuse_server.cc holder.cc lease_table.cc mount_table.cc
    name_cache.cc node.cc worker.cc
  LINKS dsec_fs_client dsec_fs_read PkgConfig::fuse3)

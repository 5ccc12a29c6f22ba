# What a program needs in order to mount. It calls neither libcurl, RocksDB nor libfuse.
dsec_library(dsec_fs_client
  SOURCES
    environment_mount.cc layer_devices.cc node_checks.cc node_client.cc node_root.cc overlay.cc
  LINKS dsec_format)

# The same for driver=fuse.
dsec_library(dsec_fs_tree_client SOURCES tree_mount.cc LINKS dsec_fs_client PkgConfig::fuse3)

# From a read of a layer's device to verified bytes.
dsec_library(dsec_fs_read
  SOURCES
    blocked_readers.cc wait_history.cc
    chunk_cache.cc chunk_index.cc device.cc failed_reads.cc fetcher.cc layer.cc layer_files.cc
    layer_table.cc log.cc metered_store.cc node_cache.cc page_warmer.cc prefetch.cc profile_player.cc profile_recorder.cc
    read_ahead.cc read_around.cc run_apart.cc store_table.cc supply.cc
  LINKS dsec_layerstore nlohmann_json::nlohmann_json spdlog::spdlog ${ROCKSDB_LIBRARY})

# The daemon around it.
dsec_library(dsec_fs_daemon
  SOURCES
    content_in_use.cc control_server.cc descriptor_store.cc
    device_files.cc erofs_mount.cc fuse_connection.cc holder.cc housekeeping.cc
    keeper.cc lease_table.cc metrics.cc mount_table.cc name_cache.cc node.cc request_journal.cc
    rescue.cc served_tree.cc store_leases.cc
    tree_operations.cc tree_table.cc worker.cc
  LINKS dsec_fs_client dsec_fs_read PkgConfig::fuse3 PkgConfig::libsystemd
        PkgConfig::prometheus-cpp-pull)

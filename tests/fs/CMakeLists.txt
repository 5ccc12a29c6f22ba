dsec_test(read_path_test LABEL concurrent
  SOURCES cache/chunk_cache_test.cc cache/node_cache_test.cc fetch/wait_history_test.cc
          layer/held_store.cc layer/read_path_test.cc prefetch/playback_test.cc
          readahead/guessing_test.cc
  LINKS dsec_builder_layer dsec_builder_export dsec_fs_prefetch)

dsec_test(mount_test LABEL system
  SOURCES daemon/collection_test.cc fetch/credentials_test.cc daemon/daemon_test.cc fetch/fetch_test.cc mount/file_calls_test.cc
          mount/layer_devices_test.cc mount_fixture.cc mount/mount_test.cc daemon/operation_test.cc fetch/outage_test.cc
          prefetch/learning_test.cc prefetch/profile_test.cc
  LINKS dsec_fs_client dsec_layerstore_read dsec_benchmarks_stores nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer mount.dsec)

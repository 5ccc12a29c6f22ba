dsec_test(read_path_test LABEL concurrent
  SOURCES chunk_cache_test.cc held_store.cc read_path_test.cc wait_history_test.cc
  LINKS dsec_builder dsec_fs_read)

dsec_test(mount_test LABEL system
  SOURCES collection_test.cc credentials_test.cc daemon_test.cc fetch_test.cc file_calls_test.cc
          layer_devices_test.cc mount_fixture.cc mount_test.cc operation_test.cc outage_test.cc
          profile_test.cc
  LINKS dsec_fs_client dsec_shaped_store nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer mount.dsec)

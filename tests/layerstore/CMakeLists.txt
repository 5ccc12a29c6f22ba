dsec_test(format_test LABEL unit
  SOURCES format_test.cc
  LINKS dsec_layerstore)

dsec_library(dsec_store_contract SOURCES store_contract.cc LINKS dsec_layerstore dsec_test_support)

dsec_test(store_test LABEL concurrent
  SOURCES store_test.cc
  LINKS dsec_store_contract dsec_shaped_store)

dsec_test(s3_test LABEL system
  SOURCES s3_test.cc
  LINKS dsec_store_contract dsec_shaped_store nlohmann_json::nlohmann_json
  PROGRAMS dsec-sync dsecfsd mkdsec-layer mount.dsec)

dsec_test(upkeep_test LABEL concurrent
  SOURCES collector_test.cc damage_test.cc dedup_test.cc fault_test.cc parallel_test.cc
          removal_test.cc simulated_store.cc sync_test.cc
  LINKS dsec_store_contract dsec_builder dsec_sync
  TIMEOUT 600)

# Stand-ins for 3FS. A test that links the library has it loaded when the reader looks for it.
add_library(hf3fs_api_shared SHARED usrbio_library.cc)
dsec_limit_includes(hf3fs_api_shared)
set_target_properties(hf3fs_api_shared PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LINK_LIBRARIES "")
dsec_program(restricted-fs SOURCES restricted_fs.cc LINKS dsec_base PkgConfig::fuse3)

dsec_test(usrbio_test LABEL concurrent
  SOURCES usrbio_test.cc
  LINKS dsec_layerstore hf3fs_api_shared)

dsec_test(restricted_test LABEL system
  SOURCES restricted_test.cc
  LINKS dsec_store_contract hf3fs_api_shared
  PROGRAMS dsec-bench dsecfsd mkdsec-layer mount.dsec restricted-fs)

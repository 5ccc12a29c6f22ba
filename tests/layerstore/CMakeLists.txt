dsec_test(format_test LABEL unit
  SOURCES aws_files_test.cc format/format_test.cc
  LINKS dsec_layerstore_publish)

dsec_test_library(dsec_store_contract SOURCES backends/store_contract.cc LINKS dsec_layerstore_publish dsec_test_support)

dsec_test(store_test LABEL concurrent
  SOURCES backends/aws_roles_test.cc backends/store_test.cc
  LINKS dsec_store_contract dsec_benchmarks_stores)

dsec_test(s3_test LABEL system
  SOURCES backends/s3_test.cc
  LINKS dsec_store_contract dsec_benchmarks_stores nlohmann_json::nlohmann_json
  PROGRAMS dsec-bench dsec-sync dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 600)

dsec_test(upkeep_test LABEL concurrent
  SOURCES gc/collector_test.cc publish/damage_test.cc dedup/dedup_test.cc publish/fault_test.cc publish/parallel_test.cc
          gc/removal_test.cc backends/simulated_store.cc sync/sync_test.cc
  LINKS dsec_store_contract dsec_builder_oci dsec_layerstore_sync dsec_layerstore_verify
  TIMEOUT 600)

# Stand-ins for 3FS. A test that links the library has it loaded when the reader looks for it.
add_library(hf3fs_api_shared SHARED backends/usrbio_library.cc)
set_target_properties(hf3fs_api_shared PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LINK_LIBRARIES "")
dsec_test_program(restricted-fs SOURCES backends/restricted_fs.cc LINKS dsec_base PkgConfig::fuse3)

dsec_test(usrbio_test LABEL concurrent
  SOURCES backends/usrbio_test.cc
  LINKS dsec_layerstore_publish hf3fs_api_shared)

dsec_test(restricted_test LABEL system
  SOURCES backends/restricted_test.cc
  LINKS dsec_store_contract hf3fs_api_shared
  PROGRAMS dsec-bench dsecfsd mkdsec-layer mount.dsec restricted-fs)

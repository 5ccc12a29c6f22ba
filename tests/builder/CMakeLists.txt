dsec_test_library(dsec_test_store SOURCES test_store.cc LINKS dsec_builder_oci dsec_builder_export dsec_test_support)

dsec_test(builder_test LABEL unit
  SOURCES builder_test.cc
  LINKS dsec_test_store)

dsec_test(build_threads_test LABEL concurrent
  SOURCES threads_test.cc
  LINKS dsec_test_store)

dsec_test(kernel_test LABEL system
  SOURCES erofs/kernel_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mount.dsec)

dsec_test(source_rules_test LABEL system
  SOURCES sources/source_rules_test.cc
  LINKS dsec_test_store
  PROGRAMS mkdsec-layer
  TIMEOUT 600)

dsec_test(mounted_sources_test LABEL system
  SOURCES sources/image_test.cc sources/upper_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

dsec_test(importer_test LABEL system
  SOURCES oci/importer_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

dsec_test(image_sources_test LABEL concurrent
  SOURCES oci/image_sources_test.cc
  LINKS dsec_builder_oci)

dsec_test(registry_test LABEL system
  SOURCES oci/registry_test.cc
  LINKS dsec_layerstore_publish nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer)

dsec_library(dsec_test_store SOURCES test_store.cc LINKS dsec_builder dsec_test_support)

dsec_test(builder_test LABEL unit
  SOURCES builder_test.cc
  LINKS dsec_test_store)

dsec_test(build_threads_test LABEL concurrent
  SOURCES threads_test.cc
  LINKS dsec_test_store)

dsec_test(kernel_test LABEL system
  SOURCES kernel_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mount.dsec)

dsec_test(source_rules_test LABEL system
  SOURCES source_rules_test.cc
  LINKS dsec_test_store
  PROGRAMS mkdsec-layer)

dsec_test(mounted_sources_test LABEL system
  SOURCES image_test.cc upper_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

dsec_test(importer_test LABEL system
  SOURCES importer_test.cc
  LINKS dsec_test_store
  PROGRAMS dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

dsec_test(shaped_store_test LABEL concurrent
  SOURCES shaped_store_test.cc
  LINKS dsec_shaped_store)

dsec_test(benchmarks_test LABEL unit
  SOURCES plan_test.cc report_test.cc variants_test.cc
  LINKS dsec_benchmarks)

dsec_test(compare_test LABEL system
  SOURCES compare_test.cc soak_test.cc
  LINKS dsec_shaped_store nlohmann_json::nlohmann_json
  PROGRAMS dsec dsec-bench dsec-sync dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

dsec_test(launcher_suites_test LABEL system
  SOURCES launcher_suites_test.cc
  LINKS nlohmann_json::nlohmann_json
  PROGRAMS dsec dsec-bench dsec-server dsecfsd mkdsec-layer
  TIMEOUT 300)

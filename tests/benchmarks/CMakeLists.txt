dsec_test(shaped_store_test LABEL concurrent
  SOURCES shaped_store_test.cc
  LINKS dsec_benchmarks_stores)

dsec_test(benchmarks_test LABEL system
  SOURCES compare_test.cc launcher_suites_test.cc plan_test.cc report_test.cc soak_test.cc
          variants_test.cc
  LINKS dsec_benchmarks_suites nlohmann_json::nlohmann_json
  PROGRAMS dsec dsec-bench dsec-server dsec-sync dsecfsd mkdsec-layer mount.dsec
  TIMEOUT 300)

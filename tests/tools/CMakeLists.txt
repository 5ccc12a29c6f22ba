dsec_test(tools_test LABEL system
  SOURCES tools_test.cc
  LINKS dsec_benchmarks_stores
  PROGRAMS dsec mkdsec-layer)

dsec_test(viewing_test LABEL system
  SOURCES export_test.cc viewing_test.cc
  LINKS dsec_layerstore_publish dsec_benchmarks_stores nlohmann_json::nlohmann_json
  PROGRAMS dsecfsd mkdsec-layer mount.dsec)

dsec_test(store_tools_test LABEL system
  SOURCES intent_test.cc upkeep_test.cc
  LINKS dsec_benchmarks_stores nlohmann_json::nlohmann_json
  PROGRAMS dsec-sync dsecfsd mkdsec-layer mount.dsec)

dsec_test(cli_mock_test LABEL system
  SOURCES dsec/hostile_tar_test.cc dsec/mock_api.cc dsec/retry_test.cc
  LINKS dsec_launcher_http
  PROGRAMS dsec)

dsec_test(cli_test LABEL system
  SOURCES dsec/cp_test.cc dsec/exec_test.cc dsec/lifecycle_test.cc dsec/private_run_test.cc
          dsec/served_fixture.cc ../launcher/sandbox_fixture.cc
  LINKS dsec_launcher_http nlohmann_json::nlohmann_json
  PROGRAMS dsec dsec-server dsecfsd mkdsec-layer)

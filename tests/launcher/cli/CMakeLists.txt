dsec_test(cli_mock_test LABEL system
  SOURCES hostile_tar_test.cc mock_api.cc retry_test.cc
  LINKS dsec_http
  PROGRAMS dsec)
dsec_test(cli_test LABEL system
  SOURCES cp_test.cc exec_test.cc lifecycle_test.cc private_run_test.cc served_fixture.cc
          ../sandbox_fixture.cc
  LINKS dsec_http nlohmann_json::nlohmann_json
  PROGRAMS dsec dsec-server dsecfsd mkdsec-layer)

dsec_test(cli_mock_test LABEL system
  SOURCES hostile_tar_test.cc mock_api.cc retry_test.cc
  LINKS dsec_http
  PROGRAMS dsec)

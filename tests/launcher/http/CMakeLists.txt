dsec_test(http_test LABEL concurrent
  SOURCES client_test.cc server_test.cc test_server.cc tls_test.cc
  LINKS dsec_http)

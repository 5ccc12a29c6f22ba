dsec_test(network_rule_test LABEL unit
  SOURCES rule_test.cc
  LINKS dsec_network)
dsec_test(network_test LABEL system
  SOURCES network_test.cc test_network.cc
  LINKS dsec_network)

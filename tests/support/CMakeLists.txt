dsec_library(dsec_test_support
  SOURCES main.cc skip.cc test_node.cc
  LINKS dsec_base GTest::gtest GTest::gmock)

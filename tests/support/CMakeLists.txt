dsec_test_library(dsec_test_support
  SOURCES main.cc mock_server.cc random_tree.cc skip.cc tar_writer.cc test_node.cc tree_snapshot.cc
  LINKS dsec_base)

dsec_test(format_test LABEL unit
  SOURCES format_test.cc
  LINKS dsec_layerstore)

dsec_test(store_test LABEL concurrent
  SOURCES store_test.cc
  LINKS dsec_layerstore dsec_shaped_store)

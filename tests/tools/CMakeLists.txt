dsec_test(tools_test LABEL system
  SOURCES tools_test.cc
  LINKS dsec_shaped_store
  PROGRAMS dsec mkdsec-layer)

dsec_test(tools_test LABEL system
  SOURCES tools_test.cc
  LINKS dsec_shaped_store
  PROGRAMS dsec mkdsec-layer)

dsec_test(viewing_test LABEL system
  SOURCES export_test.cc viewing_test.cc
  LINKS dsec_layerstore dsec_shaped_store nlohmann_json::nlohmann_json
  PROGRAMS dsecfsd mkdsec-layer mount.dsec)

dsec_test(store_tools_test LABEL system
  SOURCES intent_test.cc upkeep_test.cc
  LINKS dsec_shaped_store nlohmann_json::nlohmann_json
  PROGRAMS dsec-sync dsecfsd mkdsec-layer mount.dsec)

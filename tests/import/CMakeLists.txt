dsec_test(image_sources_test LABEL concurrent
  SOURCES image_sources_test.cc
  LINKS dsec_image_sources)
dsec_test(registry_test LABEL system
  SOURCES registry_test.cc
  LINKS dsec_layerstore nlohmann_json::nlohmann_json
  PROGRAMS dsec dsecfsd mkdsec-layer)

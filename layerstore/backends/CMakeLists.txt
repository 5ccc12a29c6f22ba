dsec_module(
  INTERFACE http_client.h object_store.h store_list.h usrbio.h
  USES layerstore/format
  LINKS PkgConfig::libcurl PkgConfig::pugixml nlohmann_json::nlohmann_json ${STATIC_LIBINIH} ${CMAKE_DL_LIBS})

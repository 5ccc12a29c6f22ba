dsec_module(
  INTERFACE http_client.h object_store.h store_list.h usrbio.h
  USES layerstore/format
  LINKS PkgConfig::libcurl PkgConfig::pugixml ${STATIC_LIBINIH} ${CMAKE_DL_LIBS})

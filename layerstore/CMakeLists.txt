dsec_library(dsec_layerstore
  SOURCES
    chunk_codec.cc chunk_list.cc codec.cc digest.cc directory_store.cc environment.cc
    erofs_reader.cc garbage.cc http_client.cc http_store.cc keys.cc layer_objects.cc locations.cc
    manifest.cc merge.cc names.cc object_store.cc pack.cc profile.cc publish.cc refs.cc resolve.cc sha256.cc
    store_list.cc stored_layer.cc
    content_reader.cc tree_diff.cc
  LINKS dsec_base PkgConfig::libcrypto PkgConfig::libcurl PkgConfig::libxxhash PkgConfig::libzstd)

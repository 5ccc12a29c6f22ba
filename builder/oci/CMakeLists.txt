# Where images come from. Converting them is part of dsec_builder.
dsec_library(dsec_image_sources
  SOURCES
    blobs.cc credentials.cc docker_daemon.cc documents.cc image_files.cc image_list.cc
    image_source.cc json.cc platform.cc reference.cc registry.cc registry_endpoint.cc
    saved_image.cc threaded_stream.cc
  LINKS dsec_builder nlohmann_json::nlohmann_json)

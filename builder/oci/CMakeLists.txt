set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE blobs.h documents.h image.h image_files.h image_list.h image_sink.h image_source.h importer.h
            json.h platform.h reference.h registry.h saved_image.h
  USES base/encoding builder/layer
  LINKS nlohmann_json::nlohmann_json)

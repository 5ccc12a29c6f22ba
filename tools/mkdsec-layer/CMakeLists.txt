dsec_program(mkdsec-layer
  SOURCES
    build.cc cat.cc compose.cc diff.cc export.cc import.cc inspect.cc list.cc ls.cc main.cc
    resolve.cc tag.cc viewing.cc
  LINKS dsec_tools dsec_builder dsec_image_sources)

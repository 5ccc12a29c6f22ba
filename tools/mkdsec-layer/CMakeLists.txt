dsec_program(mkdsec-layer
  SOURCES
    build.cc cat.cc compose.cc diff.cc du.cc export.cc gc.cc import.cc inspect.cc list.cc ls.cc
    main.cc pin.cc resolve.cc rm.cc tag.cc verify.cc viewing.cc
  LINKS dsec_tools dsec_builder dsec_fs_client dsec_image_sources dsec_upkeep)

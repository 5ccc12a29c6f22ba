dsec_program(mkdsec-layer
  SOURCES build.cc compose.cc import.cc inspect.cc list.cc main.cc resolve.cc
  LINKS dsec_tools dsec_builder dsec_image_sources)

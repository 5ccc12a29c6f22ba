dsec_program(mkdsec-layer
  SOURCES build.cc compose.cc inspect.cc list.cc main.cc resolve.cc
  LINKS dsec_tools dsec_builder)

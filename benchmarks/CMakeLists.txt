dsec_library(dsec_shaped_store
  SOURCES file_response.cc shaped_store.cc
  LINKS dsec_base)

dsec_program(dsec-bench
  SOURCES main.cc serve_command.cc
  LINKS dsec_shaped_store dsec_tools)

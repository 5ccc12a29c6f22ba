set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE command_line.h interrupt.h output.h settings.h
  USES layerstore/core
  LINKS CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS DSEC_VERSION="${PROJECT_VERSION}")

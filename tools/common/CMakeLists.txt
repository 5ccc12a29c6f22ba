dsec_library(dsec_tools
  SOURCES command_line.cc interrupt.cc manual.cc output.cc setting_definitions.cc settings.cc
  LINKS dsec_format CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(command_line.cc PROPERTIES
  COMPILE_DEFINITIONS DSEC_VERSION="${PROJECT_VERSION}")

dsec_module(
  INTERFACE log.h
  USES base
  LINKS nlohmann_json::nlohmann_json spdlog::spdlog)

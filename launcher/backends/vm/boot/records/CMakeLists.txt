set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE boot_checks.h kernel_record.h
  USES fs/client
  LINKS nlohmann_json::nlohmann_json)

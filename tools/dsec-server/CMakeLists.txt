set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec-server
  USES launcher/fleet tools/common
  LINKS PkgConfig::libsystemd)
if(NOT DSEC_SANITIZE)
  add_dependencies(dsec-server dsec-agent)
endif()

dsec_program(dsec-server
  SOURCES main.cc
  LINKS dsec_boot_files dsec_fleet dsec_tools PkgConfig::libsystemd)
if(TARGET dsec-agent)
  add_dependencies(dsec-server dsec-agent)
endif()

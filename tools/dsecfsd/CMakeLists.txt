dsec_program(dsecfsd
  SOURCES main.cc prefetch.cc start.cc status.cc stop.cc worker.cc
  LINKS dsec_tools dsec_fs_daemon PkgConfig::libsystemd)

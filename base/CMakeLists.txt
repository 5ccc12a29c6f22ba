dsec_library(dsec_base
  SOURCES error.cc fd.cc files.cc mount.cc notice.cc process.cc socket.cc text.cc thread_pool.cc units.cc
  LINKS fmt::fmt Threads::Threads)

add_subdirectory(http)
dsec_library(dsec_launcher
  SOURCES accounts.cc foreground.cc host_checks.cc process_spec.cc run.cc stream_copy.cc terminal.cc
          container/command.cc container/container.cc container/file_tree.cc container/init.cc
          container/protocol.cc
  LINKS dsec_base dsec_fs_client)
add_subdirectory(network)

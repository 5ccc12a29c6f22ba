# A VM's pid 1, which is part of dsec-agent. The node uses only its packets.
dsec_library(dsec_guest
  SOURCES boot.cc container.cc interface.cc packets.cc reclaim.cc root.cc supervisor.cc system.cc
  LINKS dsec_agent)

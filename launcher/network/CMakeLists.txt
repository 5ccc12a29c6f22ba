pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)
dsec_library(dsec_network
  SOURCES address.cc filter.cc filter_programs.cc network.cc node_network.cc reach.cc
          rule.cc slirp.cc slirp_start.cc
  LINKS dsec_base PkgConfig::libbpf)

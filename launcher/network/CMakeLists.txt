pkg_check_modules(libbpf REQUIRED IMPORTED_TARGET libbpf)
dsec_module(
  INTERFACE network.h
  USES base
  LINKS PkgConfig::libbpf)

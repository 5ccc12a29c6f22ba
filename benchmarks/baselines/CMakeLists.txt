dsec_module(
  INTERFACE archives.h chroot.h http_client.h runc.h start_methods.h
  USES benchmarks/harness
  LINKS PkgConfig::libcurl)

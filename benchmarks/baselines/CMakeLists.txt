dsec_module(
  INTERFACE docker.h archives.h chroot.h http_client.h runc.h start_methods.h
  USES launcher/container benchmarks/harness
  LINKS PkgConfig::libcurl)

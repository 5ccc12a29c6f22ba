dsec_module(
  INTERFACE daemon.h metrics.h
  USES fs/mount fs/prefetch layerstore/publish
  LINKS PkgConfig::prometheus-cpp-pull)

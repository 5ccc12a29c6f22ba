dsec_module(
  INTERFACE snapshot.h snapshotter.h
  USES fs/client fs/log layerstore/read)

dsec_module(
  INTERFACE verify.h
  USES layerstore/gc)

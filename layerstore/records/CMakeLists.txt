dsec_module(
  INTERFACE damage.h gc_protocol.h
  USES layerstore/backends)

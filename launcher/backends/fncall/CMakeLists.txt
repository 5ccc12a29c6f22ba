dsec_module(
  INTERFACE backend.h
  USES launcher/backends)

dsec_module(
  INTERFACE placer.h
  USES launcher/limits)

dsec_module(
  INTERFACE soak.h
  USES benchmarks/harness)

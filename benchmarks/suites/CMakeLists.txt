dsec_module(
  INTERFACE workload.h
  USES benchmarks/baselines)

dsec_module(
  INTERFACE suites.h
  USES benchmarks/suites)

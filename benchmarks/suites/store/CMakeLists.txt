dsec_module(
  INTERFACE object_checks.h suites.h
  USES benchmarks/suites)

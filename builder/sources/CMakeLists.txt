dsec_module(
  INTERFACE exclusions.h path_selection.h source_rules.h sources.h
  USES builder/tar)

dsec_module(
  INTERFACE collector.h disk_usage.h name_patterns.h pack_usage.h pins.h
  USES layerstore/dedup)

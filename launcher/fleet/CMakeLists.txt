set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE fleet.h options.h
  USES launcher/api launcher/fleet/placer)

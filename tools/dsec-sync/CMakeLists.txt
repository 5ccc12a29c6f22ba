set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec-sync
  USES layerstore/sync tools/common)

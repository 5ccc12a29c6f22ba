set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsecfsd
  USES fs/daemon tools/common)

set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(mkdsec-layer
  USES builder/dockerfile fs/client layerstore/verify tools/common)

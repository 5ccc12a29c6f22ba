set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(mkdsec-layer
  USES builder/oci_export fs/client layerstore/verify tools/common)

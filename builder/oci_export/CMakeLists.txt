set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE destination.h exporter.h
  USES builder/export builder/oci
  LINKS ${LIBDEFLATE})

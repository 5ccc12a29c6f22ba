set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE destination.h exporter.h file_sinks.h
  USES builder/export builder/oci
  LINKS ${LIBDEFLATE})

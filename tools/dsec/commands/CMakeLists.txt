set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec-client
  USES launcher/backends/vm/boot/records tools/dsec/client tools/dsec/run)
target_sources(dsec-client PRIVATE ../fmt_library.cc)
dsec_start_quickly(dsec-client)

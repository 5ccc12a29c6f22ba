add_compile_options(${timed_options})
dsec_module(
  INTERFACE loopback.h s3_server.h shaped_link.h shaped_store.h
  USES base)

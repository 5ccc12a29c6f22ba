add_compile_options($<$<NOT:$<BOOL:${DSEC_SANITIZE}>>:-O2>)
dsec_module(
  INTERFACE loopback.h s3_server.h shaped_link.h shaped_store.h
  USES base)

string(COMPARE NOTEQUAL "${DSEC_SANITIZE}" "" is_sanitized)
add_compile_options($<$<NOT:$<BOOL:${is_sanitized}>>:-O2>)
dsec_module(
  INTERFACE loopback.h s3_server.h shaped_link.h shaped_store.h
  USES base)

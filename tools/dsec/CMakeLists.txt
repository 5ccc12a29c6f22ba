set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec
  USES launcher/backends/vm/boot/records tools/dsec/client
  LINKS ${STATIC_LIBARCHIVE} ${STATIC_LIBACL})

# Every sandbox starts this program, and loading the C++ libraries would be much of its time.
if(NOT DSEC_SANITIZE)
  target_link_options(dsec PRIVATE -static-libstdc++ -static-libgcc)
endif()

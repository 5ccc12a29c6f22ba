set(DSEC_PRECOMPILED dsec_json_headers)
dsec_program(dsec
  USES launcher/backends/vm/boot/records tools/dsec/client)
set_target_properties(dsec PROPERTIES DSEC_STATIC_LIBARCHIVE ON)

# Every sandbox starts this program, and loading the C++ libraries would be much of its time.
if(NOT DSEC_SANITIZE)
  target_link_options(dsec PRIVATE -static-libstdc++ -static-libgcc)
endif()

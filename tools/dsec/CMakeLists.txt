dsec_program(dsec
  USES tools/dsec/run)
dsec_start_quickly(dsec)
add_dependencies(dsec dsec-client)

set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE command_flags.h hand_over.h run_command.h sandbox_flags.h
  USES launcher/run tools/common)

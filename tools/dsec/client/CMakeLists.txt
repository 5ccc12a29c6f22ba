set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE api.h destination.h private_server.h remote_command.h sandboxes.h tar.h
  USES base/encoding launcher/http launcher/run tools/common)

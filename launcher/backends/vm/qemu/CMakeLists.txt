set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE hardware.h paths.h qemu.h
  USES launcher/backends/container launcher/backends/vm/boot launcher/backends/vm/guest
  LINKS nlohmann_json::nlohmann_json)

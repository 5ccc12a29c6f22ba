set(DSEC_PRECOMPILED dsec_json_headers)
dsec_module(
  INTERFACE backend.h host.h options.h serial_port.h templates.h
  USES launcher/backends/vm/qemu
  LINKS nlohmann_json::nlohmann_json)

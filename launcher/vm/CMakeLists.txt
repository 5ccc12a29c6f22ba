add_subdirectory(boot)

# Part of dsec-agent.
dsec_library(dsec_jail SOURCES qemu/jail.cc LINKS dsec_launcher)

dsec_library(dsec_vm
  SOURCES backend.cc hardware.cc host.cc line.cc machine.cc packed_layer.cc templates.cc
          qemu/command.cc qemu/monitor.cc qemu/qemu.cc qemu/root.cc
  LINKS dsec_backends dsec_boot_files dsec_guest nlohmann_json::nlohmann_json)

dsec_module(
  INTERFACE boot_files.h
  USES builder/tar launcher/backends/vm/boot/records)

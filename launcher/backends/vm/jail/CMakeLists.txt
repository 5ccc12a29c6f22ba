dsec_module(
  INTERFACE jail.h
  USES launcher/backends/vm/qemu)

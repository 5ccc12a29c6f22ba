dsec_module(
  INTERFACE foreground.h host_checks.h plain_container.h terminal.h
  USES launcher/container)

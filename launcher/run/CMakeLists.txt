dsec_module(
  INTERFACE caught_signals.h foreground.h host_checks.h run.h terminal.h
  USES launcher/container)

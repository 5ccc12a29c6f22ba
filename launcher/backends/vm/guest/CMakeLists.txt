dsec_module(
  INTERFACE packets.h protocol.h supervisor.h
  USES launcher/container)

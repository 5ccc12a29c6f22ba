dsec_module(
  INTERFACE read_ahead.h read_around.h
  USES fs/fetch)

dsec_module(
  INTERFACE prefetch.h profile_recorder.h
  USES fs/layer)

dsec_module(
  INTERFACE page_warmer.h playback.h prefetch.h profile_player.h profile_recorder.h
  USES fs/layer)

dsec_module(
  INTERFACE child_process.h layer.h layer_device.h layer_files.h layer_table.h page_warmer.h
            profile_player.h
  USES fs/client fs/readahead)

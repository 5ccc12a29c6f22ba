dsec_module(
  INTERFACE child_process.h layer.h layer_device.h layer_files.h layer_table.h prefetcher.h
            read_predictor.h
  USES fs/client fs/fetch fs/readahead)

dsec_module(
  INTERFACE export.h output_file.h tar_stream.h
  USES builder/erofs builder/tar)

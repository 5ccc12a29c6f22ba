dsec_module(
  INTERFACE export.h output_file.h
  USES builder/erofs builder/tar)

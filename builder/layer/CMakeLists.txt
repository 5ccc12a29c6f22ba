dsec_module(
  INTERFACE build.h
  USES builder/erofs builder/sources)

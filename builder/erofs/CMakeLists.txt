dsec_module(
  INTERFACE erofs_writer.h
  USES builder/tree)

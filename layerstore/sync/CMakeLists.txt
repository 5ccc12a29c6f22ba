dsec_module(
  INTERFACE layer_copy.h selection.h sync.h work.h
  USES layerstore/gc)

dsec_module(
  INTERFACE deduplicator.h index_copy.h scatter_limit.h
  USES layerstore/publish
  LINKS ${ROCKSDB_LIBRARY})

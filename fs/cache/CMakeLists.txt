dsec_module(
  INTERFACE chunk_cache.h node_cache.h
  USES fs/log layerstore/format
  LINKS ${ROCKSDB_LIBRARY})

dsec_module(
  INTERFACE chunk_cache.h node_cache.h plain_chunk.h write_queue.h
  USES fs/log layerstore/format
  LINKS ${ROCKSDB_LIBRARY})

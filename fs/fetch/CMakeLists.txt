dsec_module(
  INTERFACE chunk_fetcher.h chunk_index.h chunk_source.h completion_counter.h failed_reads.h
            metered_store.h range_request.h store_health.h store_table.h traffic.h wait_history.h
  USES fs/cache layerstore/read)

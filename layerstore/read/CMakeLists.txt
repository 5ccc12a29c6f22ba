dsec_module(
  INTERFACE chain_index.h chunk_checker.h commits.h content_reader.h layer_objects.h pack_requests.h profile_store.h refs.h
            resolve.h stored_layer.h trace_mapping.h tree_diff.h
  USES layerstore/records)

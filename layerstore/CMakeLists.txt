# The formats that need no store. `dsec` and dsec-agent link these alone.
dsec_library(dsec_format
  SOURCES codec.cc digest.cc environment.cc names.cc store_address.cc
  LINKS dsec_base PkgConfig::libxxhash)

# Stores, and publishing.
dsec_library(dsec_layerstore
  SOURCES
    chunk_checker.cc chunk_codec.cc chunk_list.cc content_reader.cc damage.cc
    dedup/chunk_exchange.cc dedup/index_log.cc directory_store.cc erofs_reader.cc garbage.cc
    http_client.cc http_read.cc http_store.cc keys.cc layer_objects.cc locations.cc manifest.cc
    mend.cc merge.cc object_store.cc pack.cc pack_requests.cc pack_writer.cc profile.cc
    profile_transfer.cc publish.cc refs.cc relocate.cc resolve.cc s3/client.cc s3/config.cc
    s3/store.cc sha256.cc store_list.cc stored_layer.cc trace_mapping.cc tree_diff.cc usrbio.cc
  LINKS dsec_format PkgConfig::libcrypto PkgConfig::libcurl PkgConfig::libzstd PkgConfig::pugixml
        ${CMAKE_DL_LIBS})

dsec_library(dsec_dedup
  SOURCES dedup/deduplicator.cc dedup/index_copy.cc dedup/scatter_limit.cc
  LINKS dsec_layerstore ${ROCKSDB_LIBRARY})

# What works on a whole store.
dsec_library(dsec_upkeep
  SOURCES
    upkeep/collector.cc upkeep/disk_usage.cc upkeep/fold.cc upkeep/layer_check.cc
    upkeep/leftovers.cc upkeep/live_packs.cc upkeep/name_patterns.cc upkeep/pack_census.cc
    upkeep/pack_usage.cc upkeep/pins.cc upkeep/reach.cc upkeep/repack.cc upkeep/verify.cc
    upkeep/waiting.cc
  LINKS dsec_dedup)

dsec_library(dsec_sync
  SOURCES sync/budget.cc sync/layer_copy.cc sync/profile_copy.cc sync/selection.cc sync/sync.cc
          sync/sync_list.cc
  LINKS dsec_upkeep)

// Caches the results of name lookups on disk, so that a warm start needs no request to the store.
#pragma once

#include "base/thread_pool.h"
#include "fs/client/node_root.h"
#include "fs/layer/layer_table.h"
#include "layerstore/read/refs.h"

namespace dsec {

// An entry holds the ref that a name resolved to, and shows that the store had the content at that
// time. Safe for concurrent use.
class NameCache {
 public:
  NameCache(NodeRoot root, Duration time_to_live, LayerTable& layers)
      : root_(std::move(root)), time_to_live_(time_to_live), layers_(layers) {}

  // The version `latest` is always looked up in the store. Any other entry is used for its time to
  // live, and beyond that while the store is unavailable.
  Ref LookUp(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const;

 private:
  Path FileOf(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const;
  Ref AskStores(const std::vector<ChunkFetcher*>& stores, const LayerRef& name,
                const std::optional<Ref>& known) const;
  void ConfirmContent(const std::vector<ChunkFetcher*>& stores, const Ref& ref) const;
  StoreList WithLocalCopy(std::vector<ChunkFetcher*> stores, const Digest& digest) const;

  const NodeRoot root_;
  const Duration time_to_live_;
  LayerTable& layers_;
};

}  // namespace dsec

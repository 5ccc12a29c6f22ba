#pragma once

#include "base/thread_pool.h"
#include "fs/client/node_root.h"
#include "fs/layer/layer_table.h"
#include "layerstore/read/refs.h"

namespace dsec {

// What names stood for when a node last asked, and that the store had their content then. Safe for
// concurrent use.
class NameCache {
 public:
  NameCache(NodeRoot root, Duration time_to_live, LayerTable& layers)
      : root_(std::move(root)), time_to_live_(time_to_live), layers_(layers) {}

  // Always asks about `latest`. Any other answer is trusted for the time to live, and beyond it
  // while the store is down.
  Ref LookUp(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const;

 private:
  Path FileOf(const std::vector<ChunkFetcher*>& stores, const LayerRef& name) const;
  Ref Ask(const std::vector<ChunkFetcher*>& stores, const LayerRef& name,
          const std::optional<Ref>& known) const;
  void ConfirmContent(const std::vector<ChunkFetcher*>& stores, const Ref& ref) const;
  StoreList WithRescued(std::vector<ChunkFetcher*> stores, const Digest& digest) const;

  const NodeRoot root_;
  const Duration time_to_live_;
  LayerTable& layers_;
};

}  // namespace dsec

#pragma once

#include "base/fd.h"
#include "base/thread_pool.h"
#include "layerstore/refs.h"
#include "layerstore/store_list.h"

namespace dsec {

// What names stood for when a node last asked. Safe for concurrent use.
class NameCache {
 public:
  NameCache(Path directory, Duration time_to_live, ThreadPool& background)
      : directory_(std::move(directory)), time_to_live_(time_to_live), background_(background) {}

  // Never asks twice about a digest, and always asks about `latest`. Another version is trusted
  // for the time to live, and beyond it while the store is down.
  Ref LookUp(const StoreList& stores, const LayerRef& name) const;

 private:
  const Path directory_;
  const Duration time_to_live_;
  ThreadPool& background_;
};

}  // namespace dsec

#pragma once

#include <map>
#include <mutex>
#include <string>

#include "fs/fetch/store_table.h"
#include "layerstore/records/gc_protocol.h"

namespace dsec {

// A layer or an environment that the node needs.
struct ContentInUse {
  StoreLease::Use use;
  std::vector<ChunkFetcher*> stores;
};

// Keeps a lease on what the node uses in each store that takes one. Safe for concurrent use.
class StoreLeases {
 public:
  StoreLeases(const Path& root, const StoreTable& stores);

  enum class Haste { kWhenDue, kNow };
  // Call it often. It writes only what has changed or is due, and blocks meanwhile.
  void Update(const std::function<std::vector<ContentInUse>()>& list, Haste haste);

  // Whether that store has this node's lease, or is about to get it.
  bool Covers(const ChunkFetcher* store) const;
  const std::string& node() const { return node_; }

 private:
  struct Written {
    std::optional<std::vector<StoreLease::Use>> uses;  // Nothing if it is not known.
    Clock::time_point time;
    Duration pause{};  // Until the next write.
    bool failed = false;
  };

  void UpdateOne(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses, Haste haste);
  bool Write(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses,
             bool logs_failure) const;

  const std::string node_;
  const std::string key_;
  const StoreTable& stores_;

  std::mutex turn_;                         // Held while updating.
  mutable std::mutex mutex_;                // Guards the one below.
  std::map<std::string, Written> written_;  // By the store's identity.
};

}  // namespace dsec

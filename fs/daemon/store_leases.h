// Tells garbage collectors on other machines which content this node uses.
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

// Writes a lease, which lists the content in use, to each store that the node can write to. Safe
// for concurrent use.
class StoreLeases {
 public:
  StoreLeases(const Path& root, const StoreTable& stores);

  enum class When { kIfDue, kNow };
  // Writes the leases that have changed or need renewal, and blocks while doing so. Call this
  // often.
  void Update(const std::function<std::vector<ContentInUse>()>& list, When when);

  // Whether `store` has this node's lease, or is expected to accept it.
  bool Covers(const ChunkFetcher* store) const;
  const std::string& node() const { return node_; }

 private:
  struct Written {
    std::optional<std::vector<StoreLease::Use>> uses;  // Not set until the first write.
    Clock::time_point time;
    Duration pause{};  // The shortest time before the next write.
    bool failed = false;
  };

  void UpdateOne(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses, When when);
  bool Write(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses,
             bool logs_failure) const;

  const std::string node_;
  const std::string key_;
  const StoreTable& stores_;

  std::mutex update_mutex_;                 // Held for the whole of an update.
  mutable std::mutex mutex_;                // Guards written_.
  std::map<std::string, Written> written_;  // Keyed by the store's identity.
};

}  // namespace dsec

#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "fs/fetch/chunk_fetcher.h"
#include "layerstore/backends/store_list.h"

namespace dsec {

// Reads through these are counted, and teach the node how far each store is.
StoreList StoresOf(const std::vector<ChunkFetcher*>& fetchers);

// The stores that a node has been given. Each has a fetcher for every set of credentials that
// reaches it, so that one caller's never stand in for another's at a start. Safe for concurrent
// use.
class StoreTable {
 public:
  using Opener = std::function<std::shared_ptr<ObjectStore>(const std::string& address)>;

  StoreTable(Opener open, NodeCache& cache) : open_(std::move(open)), cache_(cache) {}

  // What the addresses resolve to now. The fetchers live as long as this object.
  std::vector<ChunkFetcher*> Open(const std::vector<std::string>& addresses);
  // Equal only for callers who have the same stores and the same credentials. It holds secrets.
  std::string ScopeOf(const std::vector<ChunkFetcher*>& fetchers) const;

  std::string IdentityOf(const ChunkFetcher* fetcher) const;
  // All that reach the same store, the last given first. A mount turns to them when its own
  // credentials have expired.
  std::vector<ChunkFetcher*> Siblings(const ChunkFetcher* fetcher) const;
  std::vector<ChunkFetcher*> All() const;

  // Opens the addresses that an earlier worker left in `file`, and keeps it up to date from now on.
  void RememberIn(const Path& file);

 private:
  struct Entry {
    std::string identity;
    std::string address;
    // The fetcher's count when it got this address. More show that the credentials have worked.
    uint64_t bytes_before = 0;
    std::unique_ptr<ChunkFetcher> fetcher;
  };

  // These need the lock.
  void Add(const std::string& identity, const std::string& address,
           std::shared_ptr<ObjectStore> store);
  const Entry& EntryOf(const ChunkFetcher* fetcher) const;
  void Save() const;

  const Opener open_;
  NodeCache& cache_;

  mutable std::mutex mutex_;  // Guards all below.
  std::list<Entry> entries_;  // The last given first.
  Path file_;
};

}  // namespace dsec

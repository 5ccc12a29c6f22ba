// The stores that the daemon's clients have named, each with its ChunkFetcher.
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

// Returns the fetchers' stores. Reads through them are counted, and update the latency and
// bandwidth estimates.
StoreList StoresOf(const std::vector<ChunkFetcher*>& fetchers);

// A store has one fetcher for each set of credentials, so that a mount never starts with another
// caller's credentials. Safe for concurrent use.
class StoreTable {
 public:
  using Opener = std::function<std::shared_ptr<ObjectStore>(const std::string& address)>;

  StoreTable(Opener open, NodeCache& cache) : open_(std::move(open)), cache_(cache) {}

  // Returns a fetcher for each address, which is resolved anew. The fetchers live as long as this
  // table.
  std::vector<ChunkFetcher*> Open(const std::vector<std::string>& addresses);
  // Returns a string that is equal only for callers with the same stores and credentials. It
  // contains secrets.
  std::string ScopeOf(const std::vector<ChunkFetcher*>& fetchers) const;

  std::string IdentityOf(const ChunkFetcher* fetcher) const;
  // Returns all fetchers that reach the same store as `fetcher`, the most recently opened first. A
  // mount uses them when its own credentials have expired.
  std::vector<ChunkFetcher*> FetchersOfSameStore(const ChunkFetcher* fetcher) const;
  std::vector<ChunkFetcher*> All() const;

  // Opens the addresses that an earlier worker left in `file`, and keeps it up to date from now on.
  void RememberIn(const Path& file);

 private:
  struct Entry {
    std::string identity;
    std::string address;
    // The fetcher's byte count when it was given this address. A higher count shows that the
    // credentials have worked.
    uint64_t bytes_before = 0;
    std::unique_ptr<ChunkFetcher> fetcher;
  };

  // The next three functions require mutex_.
  void Add(const std::string& identity, const std::string& address,
           std::shared_ptr<ObjectStore> store);
  const Entry& EntryOf(const ChunkFetcher* fetcher) const;
  void Save() const;

  const Opener open_;
  NodeCache& cache_;

  mutable std::mutex mutex_;  // Guards all below.
  std::list<Entry> entries_;  // The most recently opened first.
  Path file_;
};

}  // namespace dsec

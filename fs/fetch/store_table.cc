#include "fs/fetch/store_table.h"

#include <algorithm>

#include "base/files.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

// Temporary credentials change every hour. Beyond this limit, new credentials reuse the fetcher of
// old ones.
constexpr size_t kMaxCredentialsOfStore = 8;

}  // namespace

StoreList StoresOf(const std::vector<ChunkFetcher*>& fetchers) {
  StoreList stores;
  for (const ChunkFetcher* fetcher : fetchers) stores.push_back(fetcher->store());
  return stores;
}

std::vector<ChunkFetcher*> StoreTable::Open(const std::vector<std::string>& addresses) {
  if (addresses.empty()) Fail(ErrorKind::kUsage, "no store was given; give one with --store");
  std::vector<ChunkFetcher*> fetchers;
  for (const std::string& address : addresses) {
    std::shared_ptr<ObjectStore> store = open_(address);
    // If the identity cannot be resolved, the first request to the store reports why.
    std::string identity = store->Name();
    BestEffort([&] { identity = store->Identity(); });

    const std::scoped_lock lock(mutex_);
    const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.address == address && entry.identity == identity;
    });
    if (known != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, known);
    } else {
      Add(identity, address, std::move(store));
    }
    fetchers.push_back(entries_.front().fetcher.get());
  }
  return fetchers;
}

void StoreTable::Add(const std::string& identity, const std::string& address,
                     std::shared_ptr<ObjectStore> store) {
  if (std::cmp_less(std::ranges::count(entries_, identity, &Entry::identity),
                    kMaxCredentialsOfStore)) {
    entries_.push_front(
        {identity, address, 0, std::make_unique<ChunkFetcher>(std::move(store), cache_)});
    return Save();
  }
  // Prefer to replace the oldest credentials that have never worked, so that mistyped keys do not
  // evict valid ones.
  const auto is_idle = [](const Entry& entry) {
    return entry.fetcher->store()->bytes() == entry.bytes_before;
  };
  auto taken = entries_.end();
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (entry->identity != identity) continue;
    if (taken == entries_.end() || is_idle(*entry) || !is_idle(*taken)) taken = entry;
  }
  taken->address = address;
  taken->bytes_before = taken->fetcher->store()->bytes();
  taken->fetcher->store()->Replace(std::move(store));
  entries_.splice(entries_.begin(), entries_, taken);
  Save();
}

const StoreTable::Entry& StoreTable::EntryOf(const ChunkFetcher* fetcher) const {
  return *std::ranges::find(entries_, fetcher,
                            [](const Entry& entry) { return entry.fetcher.get(); });
}

std::string StoreTable::ScopeOf(const std::vector<ChunkFetcher*>& fetchers) const {
  Encoder scope;
  const std::scoped_lock lock(mutex_);
  for (const ChunkFetcher* fetcher : fetchers)
    scope(EntryOf(fetcher).identity, EntryOf(fetcher).address);
  return scope.Take();
}

std::string StoreTable::IdentityOf(const ChunkFetcher* fetcher) const {
  const std::scoped_lock lock(mutex_);
  return EntryOf(fetcher).identity;
}

std::vector<ChunkFetcher*> StoreTable::FetchersOfSameStore(const ChunkFetcher* fetcher) const {
  std::vector<ChunkFetcher*> siblings;
  const std::scoped_lock lock(mutex_);
  const std::string& identity = EntryOf(fetcher).identity;
  for (const Entry& entry : entries_) {
    if (entry.identity == identity) siblings.push_back(entry.fetcher.get());
  }
  return siblings;
}

std::vector<ChunkFetcher*> StoreTable::All() const {
  std::vector<ChunkFetcher*> all;
  const std::scoped_lock lock(mutex_);
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.fetcher.get());
  return all;
}

void StoreTable::RememberIn(const Path& file) {
  BestEffort(
      [&] { Open(DecodeFields<std::vector<std::string>>(ReadFile(file), "list of stores")); });
  const std::scoped_lock lock(mutex_);
  file_ = file;
}

void StoreTable::Save() const {
  if (file_.empty()) return;
  std::vector<std::string> addresses;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry)
    addresses.push_back(entry->address);
  BestEffort([&] { ReplaceFile(file_, EncodeFields(addresses), 0600); });
}

}  // namespace dsec

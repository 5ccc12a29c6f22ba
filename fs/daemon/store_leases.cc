#include "fs/daemon/store_leases.h"

#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/files.h"
#include "fs/log/log.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

constexpr Duration kRenewalInterval = std::chrono::hours(1);
// On a busy node, the content in use changes constantly. The pause between writes then doubles up
// to the limit.
constexpr Duration kShortestPause = std::chrono::seconds(1);
constexpr Duration kLongestPause = std::chrono::minutes(1);

std::string NameOfNode(const Path& root) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  return fmt::format("{}:{}", host, root.native());
}

// Machines that were cloned from one disk may share a host name, so the key also includes the boot
// id.
std::string KeyOfLease(const std::string& node) {
  const std::string boot = ReadFileIfExists("/proc/sys/kernel/random/boot_id").value_or("");
  return keys::kLeases + Sha256(node + boot).Hex().substr(0, 32);
}

}  // namespace

StoreLeases::StoreLeases(const Path& root, const StoreTable& stores)
    : node_(NameOfNode(root)), key_(KeyOfLease(node_)), stores_(stores) {}

void StoreLeases::Update(const std::function<std::vector<ContentInUse>()>& list, When when) {
  std::unique_lock updating(update_mutex_, std::defer_lock);
  when == When::kNow ? updating.lock() : void(updating.try_lock());
  if (!updating) return;

  std::map<const ChunkFetcher*, std::string> identities;
  std::map<std::string, std::pair<const ChunkFetcher*, std::map<std::string, StoreLease::Use>>>
      wanted;
  for (const ChunkFetcher* store : stores_.All())
    wanted[identities[store] = stores_.IdentityOf(store)].first = store;
  for (const ContentInUse& content : list()) {
    for (const ChunkFetcher* store : content.stores) {
      if (identities.contains(store))
        wanted[identities[store]].second.emplace(content.use.name.ToString(), content.use);
    }
  }
  // One store that is down must not hold up the others.
  ParallelFor(wanted.size(), wanted.size(), [&](size_t i) {
    const auto& [store, by_name] = std::next(wanted.begin(), static_cast<ptrdiff_t>(i))->second;
    std::vector<StoreLease::Use> uses;
    uses.reserve(by_name.size());
    for (const auto& [name, use] : by_name) uses.push_back(use);
    if (store->store()->IsWritable()) UpdateOne(store, uses, when);
  });
}

void StoreLeases::UpdateOne(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses,
                            When when) {
  const std::string identity = stores_.IdentityOf(store);
  std::unique_lock lock(mutex_);
  const Written last = written_[identity];
  lock.unlock();
  const auto age = Clock::now() - last.time;
  // A failed removal of the lease is not retried, since the lease was most likely never written.
  const bool is_current =
      last.uses == uses && (uses.empty() || (!last.failed && age < kRenewalInterval));
  if (is_current || (when == When::kIfDue && age < last.pause)) return;

  const bool written = Write(store, uses, /*logs_failure=*/!last.failed && !uses.empty());
  const bool is_busy = age < last.pause + kShortestPause;
  lock.lock();
  written_[identity] = {uses, Clock::now(),
                        is_busy ? std::min(2 * last.pause, kLongestPause) : kShortestPause,
                        !written};
}

bool StoreLeases::Write(const ChunkFetcher* store, const std::vector<StoreLease::Use>& uses,
                        bool logs_failure) const {
  std::string problem;
  for (const ChunkFetcher* sibling : stores_.FetchersOfSameStore(store)) {
    try {
      ObjectStore& objects = *sibling->store();
      // Check for the marker first. A write would create the store's directory even if its
      // filesystem is not mounted.
      if (!objects.Size(keys::kMarker)) return false;
      uses.empty() ? objects.Delete(key_)
                   : objects.Put(key_, EncodeSealed(StoreLease{UnixSeconds(), node_, uses}));
      return true;
    } catch (const Error& error) {
      problem = error.what();
      if (error.kind() == ErrorKind::kUnavailable) break;
    }
  }
  if (logs_failure)
    Log(Severity::kInfo, "no_lease", {{"store", store->store()->Name()}, {"error", problem}});
  return false;
}

bool StoreLeases::Covers(const ChunkFetcher* store) const {
  const std::string identity = stores_.IdentityOf(store);
  const std::scoped_lock lock(mutex_);
  return store->store()->IsWritable() &&
         !(written_.contains(identity) && written_.at(identity).failed);
}

}  // namespace dsec

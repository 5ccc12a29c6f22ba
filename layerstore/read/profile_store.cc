#include "layerstore/read/profile_store.h"

#include <algorithm>

#include <thread>
#include "base/backoff.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

constexpr Duration kFirstLockPause(20);
constexpr Duration kLongestLockPause(1000);
// A lock that has not changed for this long was left by a writer that died.
constexpr Duration kStaleLock = std::chrono::seconds(8);
constexpr Duration kLongestLockWait = std::chrono::minutes(1);
constexpr size_t kLenderFilesOfEachKind = 3;

}  // namespace

std::vector<std::string> ProfileKeys(const LayerRef& layer) {
  std::vector<std::string> found = {keys::ProfileOfLayer(*layer.digest())};
  if (layer.kind()) found.push_back(keys::ProfileOfName(layer));
  return found;
}

Profile ReadProfileAt(ObjectStore& store, const std::string& key) {
  try {
    return Profile::Decode(store.Get(key, {.revalidate = true}));
  } catch (const Error& error) {
    if (!error.IsLoss()) throw;
    return {};
  }
}

Profile ReadProfile(ObjectStore& store, const LayerRef& layer) {
  const std::vector<std::string> keys = ProfileKeys(layer);
  std::vector<std::string> objects(keys.size());
  ParallelFor(keys.size(), keys.size(), [&](size_t i) {
    BestEffort([&] { objects[i] = store.Get(keys[i], {.revalidate = true, .once = true}); });
  });
  std::vector<Profile> found(keys.size());
  for (size_t i = 0; i < objects.size(); ++i) {
    // The name's profile is usually a copy of the layer's.
    if (!objects[i].empty() && (i == 0 || objects[i] != objects[0]))
      BestEffort([&] { found[i] = Profile::Decode(objects[i]); });
  }
  if (found.size() > 1) found[0].FillFrom(std::move(found[1]));
  return std::move(found[0]);
}

void UpdateProfile(ObjectStore& store, const std::string& key,
                   const std::function<bool(Profile&)>& change) {
  const std::string lock = keys::ProfileLock(key);
  const Clock::time_point start = Clock::now();
  std::optional<std::string> holder;
  Clock::time_point held_since = start;
  // Writers that wait usually find that the holder has written what they had to say.
  for (Backoff backoff(kFirstLockPause, kLongestLockPause);;
       std::this_thread::sleep_for(backoff.Next())) {
    if (Profile present = ReadProfileAt(store, key); !change(present)) return;
    if (store.Create(lock, RandomHex(16))) break;
    const auto seen = store.GetIfExists(lock, {.revalidate = true});
    if (std::exchange(holder, seen) != seen) held_since = Clock::now();
    if (Clock::now() - held_since > kStaleLock) {
      store.Put(lock, RandomHex(16));
      break;
    }
    if (Clock::now() - start > kLongestLockWait)
      Fail(ErrorKind::kUnavailable, "others keep rewriting {}; try again later", key);
  }
  const Cleanup unlock([&] { store.Delete(lock); });
  if (Profile present = ReadProfileAt(store, key); change(present))
    store.Put(key, present.Encode());
}

void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer) {
  if (newer.traces.empty()) return;
  for (const std::string& key : ProfileKeys(layer)) {
    UpdateProfile(store, key, [&](Profile& profile) {
      const std::vector<Trace> before = profile.traces;
      for (size_t i = newer.traces.size(); i-- > 0;) profile.Add(newer.traces[i]);
      return profile.traces != before;
    });
  }
}

std::vector<std::string> LenderKeys(const Trace& trace) {
  std::vector<uint64_t> bytes(trace.files.size());
  std::vector<uint32_t> large;  // In the order of their first reads.
  for (const Trace::Read& read : trace.reads) {
    if (bytes[read.file] == 0 && trace.files[read.file].size >= Lenders::kSmallestFile)
      large.push_back(read.file);
    bytes[read.file] += read.chunk.size;
  }
  if (large.size() > 2 * kLenderFilesOfEachKind) {
    std::ranges::stable_sort(std::span(large).subspan(kLenderFilesOfEachKind), std::greater(),
                             [&](uint32_t file) { return bytes[file]; });
    large.resize(2 * kLenderFilesOfEachKind);
  }
  std::vector<std::string> found;
  found.reserve(large.size());
  for (const uint32_t file : large)
    found.push_back(keys::Lenders(trace.files[file].path, trace.files[file].size));
  return found;
}

Lenders ReadLenders(ObjectStore& store, const std::string& key) {
  Lenders lenders;
  BestEffort(
      [&] { lenders = DecodeSealed<Lenders>(store.Get(key, {.revalidate = true, .once = true})); });
  return lenders;
}

// There is no lock here. If two writers meet, the lender that remains serves as well as the other.
void AddLender(ObjectStore& store, const std::string& key, const Trace& trace) {
  Lenders lenders = ReadLenders(store, key);
  const Lenders::Entry entry{trace.layer, trace.command};
  if (std::ranges::count(lenders.entries, entry) > 0) return;
  lenders.entries.insert(lenders.entries.begin(), entry);
  lenders.entries.resize(std::min(lenders.entries.size(), Lenders::kMaxEntries));
  store.Put(key, EncodeSealed(lenders));
}

Profile BorrowProfile(ObjectStore& store, const Environment& lender, const LayerRef& borrower) {
  std::vector<LayerRef> lenders(lender.layers.rbegin(), lender.layers.rend());
  const auto other_kind = [&](const LayerRef& layer) { return layer.kind() != borrower.kind(); };
  if (!std::ranges::all_of(lenders, other_kind)) std::erase_if(lenders, other_kind);
  std::vector<Profile> found(lenders.size());
  ParallelFor(lenders.size(), kMaxLayers,
              [&](size_t i) { found[i] = ReadProfile(store, lenders[i]); });
  Profile borrowed;
  for (size_t age = 0; age < Profile::kMaxTraces; ++age) {
    for (Profile& profile : found) {
      if (age < profile.traces.size() && borrowed.traces.size() < Profile::kMaxTraces) {
        borrowed.traces.push_back(std::move(profile.traces[age]));
      }
    }
  }
  return borrowed;
}

}  // namespace dsec

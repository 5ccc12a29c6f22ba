#include "layerstore/read/profile_store.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

constexpr int kWriteAttempts = 5;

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
  std::vector<Profile> found(keys.size());
  ParallelFor(keys.size(), keys.size(), [&](size_t i) {
    BestEffort([&] {
      found[i] = Profile::Decode(store.Get(keys[i], {.revalidate = true, .once = true}));
    });
  });
  if (found.size() > 1) found[0].FillFrom(std::move(found[1]));
  return std::move(found[0]);
}

void AddToProfile(ObjectStore& store, const LayerRef& layer, const Profile& newer) {
  if (newer.traces.empty()) return;
  for (const std::string& key : ProfileKeys(layer)) {
    // Stores have no locks, so another recorder may overwrite this write. Reading the profile back
    // and trying again makes such a loss rare.
    for (int attempt = 0; attempt < kWriteAttempts; ++attempt) {
      Profile present = ReadProfileAt(store, key);
      if (attempt > 0 && std::ranges::count(present.traces, newer.traces[0].pack, &Trace::pack) > 0)
        break;
      Profile merged = newer;
      merged.FillFrom(std::move(present));
      store.Put(key, merged.Encode());
    }
  }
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

#include "layerstore/backends/store_list.h"

#include <thread>
#include <utility>

#include "base/backoff.h"
#include "base/error.h"
#include "base/text.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/keys.h"

namespace dsec {
namespace {

constexpr ObjectType kMarkerType{"st", "store"};

// A caller is waiting to start, so a store that is down should fail after about a second of pauses.
constexpr int kRounds = 4;
constexpr Duration kFirstRoundPause(30);
constexpr Duration kLongestRoundPause(1100);
constexpr int kRoundPauseFactor = 8;
constexpr Duration kRetryWindow = std::chrono::seconds(20);

}  // namespace

StoreList OpenStores(const std::vector<std::string>& locations) {
  StoreList stores;
  for (const std::string& location : locations) stores.push_back(OpenStore(location));
  return stores;
}

StoreList Alone(ObjectStore& store) {
  return {std::shared_ptr<ObjectStore>(std::shared_ptr<void>(), &store)};
}

void FromAnyStore(const StoreList& stores, const std::string& what,
                  const std::function<void(ObjectStore& store, const ReadOptions& options)>& read) {
  const Clock::time_point start = Clock::now();
  std::vector<std::optional<Error>> errors(stores.size());
  Backoff backoff(kFirstRoundPause, kLongestRoundPause, kRoundPauseFactor);
  for (int round = 0; round < kRounds; ++round) {
    bool paused = false;
    for (size_t i = 0; i < stores.size(); ++i) {
      if (errors[i]) {
        const ErrorKind kind = errors[i]->kind();
        // Damage is retried once. One uncached read shows whether the stored copy itself is
        // damaged.
        const bool worth_retrying =
            kind == ErrorKind::kUnavailable || (kind == ErrorKind::kDamaged && round == 1);
        if (!worth_retrying || Clock::now() - start > kRetryWindow) continue;
        if (!std::exchange(paused, true)) std::this_thread::sleep_for(backoff.Next());
      }
      try {
        const bool again = errors[i].has_value();
        read(*stores[i], {.revalidate = again, .once = again || stores.size() > 1});
        return;
      } catch (const Error& error) {
        errors[i] = error;
      }
    }
  }

  // Report kNotFound only if every store said so.
  std::vector<std::string> names;
  for (size_t i = 0; i < stores.size(); ++i) {
    names.push_back(stores[i]->Name());
    const ErrorKind kind = errors[i]->kind();
    if (kind == ErrorKind::kNotFound) continue;
    Fail(kind, "{} in store {}: {}{}", what, names.back(), errors[i]->what(),
         kind == ErrorKind::kDamaged ? "; see what is damaged with `mkdsec-layer verify`" : "");
  }
  Fail(
      ErrorKind::kNotFound,
      "{} is not in store {}; publish it there, or see what the store has with `mkdsec-layer list`",
      what, Join(names, " or "));
}

bool IsStore(ObjectStore& store) {
  const auto marker = store.GetIfExists(keys::kMarker, {.revalidate = true});
  if (marker) Unseal(kMarkerType, *marker);
  return marker.has_value();
}

void RequireStore(ObjectStore& store) {
  try {
    if (!IsStore(store))
      Fail("it is not a store, since it has no {}; check its address", keys::kMarker);
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
}

void PrepareStore(ObjectStore& store) {
  try {
    if (store.IsWritable() && IsStore(store)) return;
    // The marker is the first object written. If another writer has just created the store, the
    // marker therefore exists by now.
    if (!store.List("", 1).empty() && !IsStore(store)) {
      Fail("it holds other files and is not a store; give an empty directory or prefix");
    }
    store.Create(keys::kMarker, Seal(kMarkerType, ""));
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
}

}  // namespace dsec

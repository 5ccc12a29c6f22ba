#include "fs/supply.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"

namespace dsec {
namespace {

constexpr Duration kFirstBackoff(10);
constexpr Duration kLongestBackoff(1000);
// A layer that several users gave different stores keeps this many.
constexpr size_t kMaxStores = 8;

void SleepUnlessStopped(Duration pause, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, pause, [] { return false; });
}

}  // namespace

Supply::Supply(const ReadContext& context, LayerRef layer)
    : context_(context),
      layer_(std::move(layer)),
      chunk_list_key_(std::make_shared<std::string>(keys::ChunkList(*layer_.digest()))) {}

void Supply::UseStores(const std::vector<Fetcher*>& fetchers) {
  const std::scoped_lock lock(mutex_);
  const auto is_given = [&](Fetcher* fetcher) { return std::ranges::count(fetchers, fetcher) > 0; };
  std::erase_if(fetchers_, is_given);
  fetchers_.insert(fetchers_.begin(), fetchers.begin(), fetchers.end());
  fetchers_.resize(std::min(fetchers_.size(), std::max(kMaxStores, fetchers.size())));
  if (placement_ && !is_given(placement_->fetcher)) placement_ = nullptr;
}

std::vector<Fetcher*> Supply::fetchers() const {
  const std::scoped_lock lock(mutex_);
  return fetchers_;
}

StoreList Supply::stores() const {
  StoreList stores;
  for (const Fetcher* fetcher : fetchers()) stores.push_back(fetcher->store());
  return stores;
}

std::shared_ptr<const Supply::Placement> Supply::placement() const {
  const std::scoped_lock lock(mutex_);
  return placement_;
}

std::shared_ptr<const Supply::Placement> Supply::LoadPlacement() {
  const std::scoped_lock loading(load_mutex_);
  if (auto known = placement()) return known;
  return ReadPlacement(0);
}

std::shared_ptr<const Supply::Placement> Supply::ReadPlacement(size_t first_store) {
  std::unique_lock lock(mutex_);
  std::vector<Fetcher*> fetchers = fetchers_;
  lock.unlock();
  std::ranges::rotate(fetchers,
                      fetchers.begin() + static_cast<long>(first_store % fetchers.size()));
  StoreList stores;
  for (const Fetcher* fetcher : fetchers) stores.push_back(fetcher->store());

  auto placement = std::make_shared<Placement>();
  FromAnyStore(stores, layer_.Label(), [&](ObjectStore& store, ReadOptions options) {
    options.patience = std::min(options.patience, context_.deadline);
    options.stop = context_.stop;
    Locations locations = ReadLocations(store, *layer_.digest(), options);
    placement->fetcher = *std::ranges::find(
        fetchers, &store,
        [](const Fetcher* fetcher) -> ObjectStore* { return fetcher->store().get(); });
    for (const PackId& pack : locations.packs) {
      placement->pack_keys.push_back(std::make_shared<std::string>(keys::Pack(pack)));
    }
    placement->chunks = std::move(locations.chunks);
  });
  for (const ChunkLocation& chunk : placement->chunks) placement->stored_bytes += chunk.stored_size;
  lock.lock();
  return placement_ = std::move(placement);
}

Fetcher::Want Supply::WantFor(const Placement& placement, const Need& need) const {
  if (need.is_page) {
    return {need.digest, need.size,   chunk_list_key_, Manifest::PageOffset(need.index),
            need.size,   need.urgency};
  }
  // A list that is too short gives a chunk that fails its hash, like any other wrong location.
  if (need.index >= placement.chunks.size()) {
    return {need.digest, need.size, chunk_list_key_, 0, 1, need.urgency};
  }
  const auto [pack, offset, stored_size] = placement.chunks[need.index];
  return {need.digest, need.size, placement.pack_keys[pack], offset, stored_size, need.urgency};
}

void Supply::Get(std::vector<Need> needs) {
  const std::shared_ptr<const Placement> placed = placement();
  const Clock::time_point deadline = Clock::now() + context_.deadline;
  std::vector<Fetcher::Want> wants;
  for (Need& need : needs) {
    if (placed) wants.push_back(WantFor(*placed, need));
    if (!need.done) continue;
    const auto attempt = std::make_shared<Attempt>(Attempt{std::move(need), deadline, placed});
    if (placed) {
      wants.back().done = RetryingCallback(attempt);
    } else {
      Retry(attempt, nullptr);
    }
  }
  if (wants.empty()) return;
  if (wants.front().urgency != Urgency::kPlan) {
    std::ranges::stable_sort(wants, {}, [](const Fetcher::Want& want) {
      return std::pair(want.key.get(), want.offset);
    });
  }
  GetFrom(*placed->fetcher, std::move(wants));
}

void Supply::GetFrom(Fetcher& fetcher, std::vector<Fetcher::Want> wants) const {
  fetcher.Fetch(std::move(wants), {.owner = this, .time_limit = context_.deadline});
}

void Supply::CancelSpeculation() {
  if (const auto placed = placement()) placed->fetcher->Cancel(this);
}

ChunkCallback Supply::RetryingCallback(const AttemptPtr& attempt) {
  return [self = shared_from_this(), attempt](const ChunkPtr& chunk, const Error* error) {
    if (!chunk) {
      self->Retry(attempt, error);
    } else if (chunk->size == attempt->need.size) {
      attempt->need.done(chunk, nullptr);
    } else {
      const Error wrong(ErrorKind::kDamaged, "the chunk list gives a chunk the wrong size");
      attempt->need.done(nullptr, &wrong);
    }
  };
}

void Supply::Retry(const AttemptPtr& attempt, const Error* error) {
  std::unique_lock lock(mutex_);
  if (error != nullptr) {
    // Waiting does not mend damage. Each store gets a try with fresh locations; the first failure
    // does not count, since it may have come from old ones or from a profile's pack.
    if (error->kind() != ErrorKind::kUnavailable) ++attempt->hard_failures;
    if (attempt->hard_failures > fetchers_.size() || Clock::now() >= attempt->deadline ||
        context_.stop.stop_requested()) {
      const std::string store =
          (attempt->tried ? attempt->tried->fetcher : fetchers_.front())->store()->Name();
      lock.unlock();
      const Error final_error = error->Within(layer_.Label() + " in store " + store);
      attempt->need.done(nullptr, &final_error);
      return;
    }
  }
  retries_.push_back(attempt);
  if (!std::exchange(recovering_, true)) {
    context_.background.Run([self = shared_from_this()] { self->Recover(); });
  }
}

// One thread does this for all of the layer's waiting reads, however many there are.
void Supply::Recover() {
  std::unique_lock lock(mutex_);
  const bool recurring = Clock::now() - last_recovery_ < 2 * kLongestBackoff;
  backoff_ = recurring ? std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff) : Duration(0);
  const bool only_damage = std::ranges::all_of(
      retries_, [](const AttemptPtr& attempt) { return attempt->hard_failures > 0; });
  // A late failure of a placement that has been replaced since says nothing against the new one.
  const bool failed = placement_ && std::ranges::count(retries_, placement_, &Attempt::tried) > 0;
  const Duration pause =
      only_damage || (placement_ && !failed) ? std::min(backoff_, kFirstBackoff) : backoff_;
  const size_t next_store =
      failed ? std::ranges::find(fetchers_, placement_->fetcher) - fetchers_.begin() + 1 : 0;
  lock.unlock();

  SleepUnlessStopped(pause, context_.stop);
  std::shared_ptr<const Placement> placed;
  std::optional<Error> error;
  try {
    placed = failed ? ReadPlacement(next_store) : LoadPlacement();
  } catch (const Error& thrown) {
    spdlog::warn("{}", thrown.what());
    error = thrown;
    // The old locations may well be right.
    placed = placement();
  }

  lock.lock();
  const std::vector<AttemptPtr> attempts = std::exchange(retries_, {});
  recovering_ = false;
  last_recovery_ = Clock::now();
  lock.unlock();
  std::vector<Fetcher::Want> wants;
  bool failed_before = false;
  for (const AttemptPtr& attempt : attempts) {
    if (!placed || (error && Clock::now() >= attempt->deadline)) {
      Retry(attempt, error ? &*error : nullptr);
      continue;
    }
    failed_before = failed_before || attempt->tried != nullptr;
    attempt->tried = placed;
    wants.push_back(WantFor(*placed, attempt->need));
    wants.back().done = RetryingCallback(attempt);
  }
  if (wants.empty()) return;
  placed->fetcher->Fetch(
      std::move(wants),
      {.owner = this, .revalidate = failed_before, .time_limit = context_.deadline});
}

}  // namespace dsec

#include "fs/fetch/chunk_source.h"

#include <algorithm>

#include "fs/log/log.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/records/damage.h"

namespace dsec {
namespace {

constexpr Duration kFirstBackoff(10);
constexpr Duration kLongestBackoff(1000);
// A layer that several users gave different stores keeps this many.
constexpr size_t kMaxStores = 8;
// Waiting does not mend damage. The first failure does not count, since it may have come from old
// locations or from a profile's pack.
constexpr int kHardFailuresOfStore = 2;
// How often a layer that has left its first store asks whether that is back.
constexpr Duration kReturnInterval = std::chrono::seconds(5);

void SortByPlace(std::vector<ChunkFetcher::Want>& wants) {
  std::ranges::stable_sort(wants, {}, [](const ChunkFetcher::Want& want) {
    return std::pair(want.key.get(), want.offset);
  });
}

}  // namespace

ChunkSource::ChunkSource(const ReadContext& context, LayerRef layer)
    : context_(context),
      layer_(std::move(layer)),
      chunk_list_key_(std::make_shared<std::string>(keys::ChunkList(*layer_.digest()))) {}

void ChunkSource::UseStores(const std::vector<ChunkFetcher*>& fetchers) {
  const std::scoped_lock lock(mutex_);
  const auto is_given = [&](ChunkFetcher* fetcher) {
    return std::ranges::count(fetchers, fetcher) > 0;
  };
  std::erase_if(fetchers_, is_given);
  fetchers_.insert(fetchers_.begin(), fetchers.begin(), fetchers.end());
  fetchers_.resize(std::min(fetchers_.size(), std::max(kMaxStores, fetchers.size())));
  if (!is_given(current_)) current_ = nullptr;
}

void ChunkSource::AddStores(const std::vector<ChunkFetcher*>& fetchers) {
  const std::scoped_lock lock(mutex_);
  for (ChunkFetcher* fetcher : fetchers) {
    if (std::ranges::count(fetchers_, fetcher) == 0) fetchers_.push_back(fetcher);
  }
}

std::vector<ChunkFetcher*> ChunkSource::fetchers() const {
  const std::scoped_lock lock(mutex_);
  return fetchers_;
}

StoreList ChunkSource::stores() const { return StoresOf(fetchers()); }

std::shared_ptr<const ChunkSource::Placement> ChunkSource::placement() const {
  const std::scoped_lock lock(mutex_);
  return current_ != nullptr ? placements_.at(current_) : nullptr;
}

std::shared_ptr<const ChunkSource::Placement> ChunkSource::LoadPlacement() {
  const std::scoped_lock loading(load_mutex_);
  if (auto known = placement()) return known;
  auto loaded = ReadPlacement(fetchers(), /*once=*/false);
  const std::scoped_lock lock(mutex_);
  current_ = loaded->fetcher;
  next_return_ = Clock::now() + kReturnInterval;
  return loaded;
}

std::shared_ptr<const ChunkSource::Placement> ChunkSource::ReadPlacement(
    const std::vector<ChunkFetcher*>& fetchers, bool once) {
  const StoreList stores = StoresOf(fetchers);

  auto placement = std::make_shared<Placement>();
  const auto read = [&](ObjectStore& store, ReadOptions options) {
    options.patience = std::min(options.patience, context_.deadline);
    options.stop = context_.stop;
    Locations locations = ReadLocations(store, *layer_.digest(), options);
    placement->fetcher = *std::ranges::find(
        fetchers, &store,
        [](const ChunkFetcher* fetcher) -> ObjectStore* { return fetcher->store().get(); });
    for (const PackId& pack : locations.packs) {
      placement->pack_keys.push_back(std::make_shared<std::string>(keys::Pack(pack)));
    }
    placement->chunks = std::move(locations.chunks);
  };
  once ? read(*stores.front(), {.once = true}) : FromAnyStore(stores, layer_.Label(), read);
  std::vector<uint32_t> ends(placement->pack_keys.size());
  placement->unused_before.reserve(placement->chunks.size());
  for (const auto& [pack, offset, stored_size] : placement->chunks) {
    placement->stored_bytes += stored_size;
    placement->unused_before.push_back(offset - std::min(offset, ends[pack]));
    ends[pack] = std::max(ends[pack], offset + stored_size);
  }
  const std::scoped_lock lock(mutex_);
  return placements_[placement->fetcher] = placement;
}

// In the background, so that no reader waits for a store that may still be down.
void ChunkSource::ConsiderReturning() {
  const std::scoped_lock lock(mutex_);
  if (current_ == nullptr || current_ == fetchers_.front() || Clock::now() < next_return_) return;
  next_return_ = Clock::time_point::max();
  const std::vector<ChunkFetcher*> better(fetchers_.begin(),
                                          std::ranges::find(fetchers_, current_));
  context_.background.Run([self = shared_from_this(), better] {
    const auto back = std::ranges::find_if(better, [&](ChunkFetcher* fetcher) {
      return BestEffort([&] { self->ReadPlacement({fetcher}, /*once=*/true); });
    });
    const std::scoped_lock relock(self->mutex_);
    if (back != better.end()) self->current_ = *back;
    self->next_return_ = Clock::now() + kReturnInterval;
  });
}

ChunkFetcher::Want ChunkSource::WantFor(const Placement& placement, const Need& need) const {
  if (need.is_page) {
    return {need.digest, need.size,   chunk_list_key_, Manifest::PageOffset(need.index),
            need.size,   need.urgency};
  }
  // A list that is too short gives a chunk that fails its hash, like any other wrong location.
  if (need.index >= placement.chunks.size()) {
    return {need.digest, need.size, chunk_list_key_, 0, 1, need.urgency};
  }
  const auto [pack, offset, stored_size] = placement.chunks[need.index];
  return {need.digest,  need.size, placement.pack_keys[pack],          offset, stored_size,
          need.urgency, nullptr,   placement.unused_before[need.index]};
}

void ChunkSource::Get(std::vector<Need> needs) {
  ConsiderReturning();
  const std::shared_ptr<const Placement> placed = placement();
  const Clock::time_point deadline = Clock::now() + context_.deadline;
  std::vector<ChunkFetcher::Want> wants;
  for (Need& need : needs) {
    if (placed) wants.push_back(WantFor(*placed, need));
    if (!need.done) continue;
    const auto attempt = std::make_shared<Attempt>(Attempt{std::move(need), deadline, placed});
    if (placed) {
      wants.back().done = RetryingCallback(attempt);
    } else {
      Retry(attempt, nullptr, nullptr);
    }
  }
  if (wants.empty()) return;
  if (wants.front().urgency != Urgency::kPlan) SortByPlace(wants);
  GetFrom(*placed->fetcher, std::move(wants));
}

void ChunkSource::GetFrom(ChunkFetcher& fetcher, std::vector<ChunkFetcher::Want> wants) const {
  fetcher.Fetch(std::move(wants), {.owner = this, .time_limit = context_.deadline});
}

void ChunkSource::CancelSpeculation() {
  if (const auto placed = placement()) placed->fetcher->Cancel(this);
}

ChunkCallback ChunkSource::RetryingCallback(const AttemptPtr& attempt) {
  return [self = shared_from_this(), attempt](const ChunkPtr& chunk, const Error* error) {
    if (!chunk) {
      self->Retry(attempt, attempt->tried->fetcher, error);
    } else if (chunk->size == attempt->need.size) {
      attempt->need.done(chunk, nullptr);
    } else {
      const Error wrong(ErrorKind::kDamaged, "the chunk list gives a chunk the wrong size");
      attempt->need.done(nullptr, &wrong);
    }
  };
}

ChunkFetcher* ChunkSource::NextStoreFor(const Attempt& attempt, ChunkFetcher* failed) const {
  const auto failures = [&](const ChunkFetcher* fetcher) {
    const auto found = attempt.hard_failures.find(fetcher);
    return found == attempt.hard_failures.end() ? 0 : found->second;
  };
  if (!attempt.met_outage && failures(failed) < kHardFailuresOfStore) return failed;
  const size_t position = std::ranges::find(fetchers_, failed) - fetchers_.begin();
  for (size_t step = 1; step <= fetchers_.size(); ++step) {
    ChunkFetcher* next = fetchers_[(position + step) % fetchers_.size()];
    if (failures(next) < kHardFailuresOfStore) return next;
  }
  return nullptr;
}

// One chunk of a pack is enough to keep writers away from it.
void ChunkSource::ReportDamage(const Attempt& attempt, const ChunkFetcher* failed) {
  const Need& need = attempt.need;
  const Placement* tried = attempt.tried.get();
  if (need.is_page || tried == nullptr || tried->fetcher != failed ||
      need.index >= tried->chunks.size())
    return;
  const std::string& key = *tried->pack_keys[tried->chunks[need.index].pack];
  if (!reported_packs_.insert(key).second) return;
  context_.background.Run([store = failed->store(), pack = *keys::PackOf(key),
                           chunk = need.digest] { RecordDamage(*store, {{pack, {chunk}}}); });
}

void ChunkSource::Retry(const AttemptPtr& attempt, ChunkFetcher* failed, const Error* error) {
  if (error != nullptr && error->kind() == ErrorKind::kFailed && context_.stores != nullptr) {
    AddStores(context_.stores->Siblings(failed));
  }
  std::unique_lock lock(mutex_);
  if (error != nullptr) {
    // A refusal may pass too, as when a key has expired and its successor is on its way.
    attempt->met_outage = !error->IsLoss();
    if (!attempt->met_outage && ++attempt->hard_failures[failed] == kHardFailuresOfStore)
      ReportDamage(*attempt, failed);
    attempt->next = NextStoreFor(*attempt, failed);
    if (attempt->next == nullptr || Clock::now() >= attempt->deadline ||
        context_.stop.stop_requested()) {
      lock.unlock();
      const Error final_error =
          error->Within(layer_.Label() + " in store " + failed->store()->Name());
      attempt->need.done(nullptr, &final_error);
      return;
    }
    attempt->has_tried_all = attempt->met_outage && std::ranges::find(fetchers_, attempt->next) <=
                                                        std::ranges::find(fetchers_, failed);
    // One bad chunk says nothing about the others.
    if (failed == current_ && error->kind() != ErrorKind::kDamaged)
      leaving_ = attempt->next != failed;
  }
  retries_.push_back(attempt);
  if (!std::exchange(recovering_, true)) {
    context_.background.Run([self = shared_from_this()] { self->Recover(); });
  }
}

// One thread does this for all of the layer's waiting reads, however many there are.
void ChunkSource::Recover() {
  std::unique_lock lock(mutex_);
  while (!retries_.empty()) {
    const bool recurring = Clock::now() - last_recovery_ < 2 * kLongestBackoff;
    const bool outage = std::ranges::any_of(retries_, &Attempt::met_outage);
    if (outage)
      backoff_ = recurring ? std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff) : Duration(0);
    // The store after one that is down needs no rest.
    const bool all_wait = std::ranges::all_of(retries_, &Attempt::has_tried_all);
    const Duration pause = all_wait ? backoff_ : std::min(backoff_, kFirstBackoff);
    lock.unlock();
    SleepUnlessStopped(outage ? pause : Duration(0), context_.stop);

    lock.lock();
    std::map<ChunkFetcher*, std::vector<AttemptPtr>> by_store;
    for (AttemptPtr& attempt : std::exchange(retries_, {}))
      by_store[attempt->next].push_back(std::move(attempt));
    lock.unlock();
    for (const auto& [fetcher, attempts] : by_store) Resend(fetcher, attempts);
    by_store.clear();  // They may own a layer, so they must die outside the lock.
    lock.lock();
    if (outage) last_recovery_ = Clock::now();
  }
  recovering_ = false;
}

void ChunkSource::Resend(ChunkFetcher* fetcher, const std::vector<AttemptPtr>& attempts) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Placement> placed =
      placements_.contains(fetcher) ? placements_[fetcher] : nullptr;
  ChunkFetcher* const blamed = fetcher != nullptr ? fetcher : fetchers_.front();
  lock.unlock();
  // A late failure of a placement that has been replaced since says nothing against the new one.
  const bool is_suspect = std::ranges::any_of(attempts, [&](const AttemptPtr& attempt) {
    return attempt->tried == placed && !attempt->met_outage;
  });
  try {
    if (fetcher == nullptr) {
      placed = LoadPlacement();
    } else if (!placed || is_suspect) {
      placed = ReadPlacement({fetcher}, /*once=*/true);
    }
  } catch (const Error& error) {
    Log(Severity::kWarning, "store_failed",
        {{"layer", layer_.Label()}, {"store", blamed->store()->Name()}, {"error", error.what()}});
    // The old locations may well be right.
    if (!placed || !error.IsLoss()) {
      for (const AttemptPtr& attempt : attempts) Retry(attempt, blamed, &error);
      return;
    }
  }

  lock.lock();
  if (current_ == nullptr || (placed->fetcher != current_ && std::exchange(leaving_, false))) {
    current_ = placed->fetcher;
    next_return_ = Clock::now() + kReturnInterval;
  }
  lock.unlock();
  std::vector<ChunkFetcher::Want> wants;
  for (const AttemptPtr& attempt : attempts) {
    attempt->tried = placed;
    wants.push_back(WantFor(*placed, attempt->need));
    wants.back().done = RetryingCallback(attempt);
  }
  SortByPlace(wants);
  placed->fetcher->Fetch(
      std::move(wants),
      {.owner = this, .revalidate = fetcher != nullptr, .time_limit = context_.deadline});
}

}  // namespace dsec

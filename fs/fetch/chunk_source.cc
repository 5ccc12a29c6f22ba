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
// Users of a layer may each name different stores. The layer remembers at most this many.
constexpr size_t kMaxStores = 8;
// A store is given up for a chunk after it has been missing or damaged there this many times, since
// waiting does not repair damage. One failure is not enough, because it may come from outdated
// locations or from a profile's pack.
constexpr int kHardFailuresOfStore = 2;
// How often a layer that has fallen back checks whether a preferred store answers again.
constexpr Duration kProbeInterval = std::chrono::seconds(5);

}  // namespace

ChunkSource::ChunkSource(const ReadContext& context, LayerRef layer)
    : context_(context),
      layer_(std::move(layer)),
      chunk_list_key_(std::make_shared<std::string>(keys::ChunkList(*layer_.digest()))),
      backoff_(kFirstBackoff, kLongestBackoff) {}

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
  next_probe_ = Clock::now() + kProbeInterval;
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

// The check runs in the background, so that no reader waits for a store that may still be down.
void ChunkSource::ProbePreferredStores() {
  const std::scoped_lock lock(mutex_);
  if (current_ == nullptr || current_ == fetchers_.front() || Clock::now() < next_probe_) return;
  next_probe_ = Clock::time_point::max();
  const std::vector<ChunkFetcher*> preferred(fetchers_.begin(),
                                             std::ranges::find(fetchers_, current_));
  context_.background.Run([self = shared_from_this(), preferred] {
    const auto back = std::ranges::find_if(preferred, [&](ChunkFetcher* fetcher) {
      return BestEffort([&] { self->ReadPlacement({fetcher}, /*once=*/true); });
    });
    const std::scoped_lock relock(self->mutex_);
    if (back != preferred.end()) self->current_ = *back;
    self->next_probe_ = Clock::now() + kProbeInterval;
  });
}

ChunkFetcher::Want ChunkSource::WantFor(const Placement& placement, const Need& need) const {
  if (need.is_page) {
    return {need.digest, need.size,   chunk_list_key_, Manifest::PageOffset(need.index),
            need.size,   need.urgency};
  }
  // If the list of locations is too short, fetch a byte that will fail the digest check. The error
  // is then handled like any other wrong location.
  if (need.index >= placement.chunks.size()) {
    return {need.digest, need.size, chunk_list_key_, 0, 1, need.urgency};
  }
  const auto [pack, offset, stored_size] = placement.chunks[need.index];
  return {need.digest,  need.size, placement.pack_keys[pack],          offset, stored_size,
          need.urgency, nullptr,   placement.unused_before[need.index]};
}

void ChunkSource::Get(std::vector<Need> needs) {
  ProbePreferredStores();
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
  GetFrom(*placed->fetcher, std::move(wants));
}

void ChunkSource::CountRead(std::optional<uint64_t> wait_microseconds, bool failed) const {
  const auto add_to = [&](Traffic& traffic) {
    traffic.waits += wait_microseconds ? 1 : 0;
    traffic.wait_microseconds += wait_microseconds.value_or(0);
    traffic.read_errors += failed ? 1 : 0;
  };
  add_to(*traffic_);
  const std::scoped_lock lock(mutex_);
  if (!fetchers_.empty())
    add_to((current_ != nullptr ? current_ : fetchers_.front())->store()->traffic());
}

void ChunkSource::GetFrom(ChunkFetcher& fetcher, std::vector<ChunkFetcher::Want> wants) const {
  fetcher.Fetch(std::move(wants),
                {.owner = this, .traffic = traffic_, .time_limit = context_.deadline});
}

void ChunkSource::CancelSpeculation() {
  if (const auto placed = placement()) placed->fetcher->Cancel(this);
}

ChunkCallback ChunkSource::RetryingCallback(const AttemptPtr& attempt) {
  return [self = shared_from_this(), attempt](const ChunkPtr& chunk, const Error* error) {
    if (!chunk) {
      self->Retry(attempt, attempt->tried->fetcher, error);
    } else if (chunk->bytes.size() == attempt->need.size) {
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

// Records only one damaged chunk for each pack, which is enough to make writers distrust the pack.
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
    AddStores(context_.stores->FetchersOfSameStore(failed));
  }
  std::unique_lock lock(mutex_);
  if (error != nullptr) {
    // A refusal counts as an outage, because it may be temporary, as when an expired key is about
    // to be replaced.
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
    // A damaged chunk is no reason to move the layer's other reads to another store.
    if (failed == current_ && error->kind() != ErrorKind::kDamaged)
      switching_store_ = attempt->next != failed;
  }
  retries_.push_back(attempt);
  if (!std::exchange(recovering_, true)) {
    context_.retries.Run([self = shared_from_this()] { self->Recover(); });
  }
}

// Resends the failed attempts. One thread does this for all of the layer's waiting reads.
void ChunkSource::Recover() {
  std::unique_lock lock(mutex_);
  while (!retries_.empty()) {
    const bool recurring = Clock::now() - last_recovery_ < 2 * kLongestBackoff;
    const bool outage = std::ranges::any_of(retries_, &Attempt::met_outage);
    // The first retry in a new outage is immediate.
    if (outage && !recurring) backoff_.Reset();
    const Duration full_pause = outage && recurring ? backoff_.Next() : Duration(0);
    // The full pause applies only once every store has been tried. The next store in the list is
    // tried almost at once.
    const bool all_wait = std::ranges::all_of(retries_, &Attempt::has_tried_all);
    const Duration pause = all_wait ? full_pause : std::min(full_pause, kFirstBackoff);
    lock.unlock();
    SleepUnlessStopped(pause, context_.stop);

    lock.lock();
    std::map<ChunkFetcher*, std::vector<AttemptPtr>> by_store;
    for (AttemptPtr& attempt : std::exchange(retries_, {}))
      by_store[attempt->next].push_back(std::move(attempt));
    lock.unlock();
    for (const auto& [fetcher, attempts] : by_store) Resend(fetcher, attempts);
    // An attempt may hold the last reference to a layer, so it must be destroyed outside the lock.
    by_store.clear();
    lock.lock();
    if (outage) last_recovery_ = Clock::now();
  }
  recovering_ = false;
}

void ChunkSource::Resend(ChunkFetcher* fetcher, const std::vector<AttemptPtr>& attempts) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Placement> placed =
      placements_.contains(fetcher) ? placements_[fetcher] : nullptr;
  ChunkFetcher* const failed_store = fetcher != nullptr ? fetcher : fetchers_.front();
  lock.unlock();
  // Reload the locations only if an attempt failed with the current ones. A late failure with
  // locations that have since been replaced does not count.
  const bool must_reload = std::ranges::any_of(attempts, [&](const AttemptPtr& attempt) {
    return attempt->tried == placed && !attempt->met_outage;
  });
  try {
    if (fetcher == nullptr) {
      placed = LoadPlacement();
    } else if (!placed || must_reload) {
      placed = ReadPlacement({fetcher}, /*once=*/true);
    }
  } catch (const Error& error) {
    Log(Severity::kWarning, "store_failed",
        {{"layer", layer_.Label()},
         {"store", failed_store->store()->Name()},
         {"error", error.what()}});
    // If the locations are now missing or damaged, go on with the old ones, which may still be
    // right.
    if (!placed || !error.IsLoss()) {
      for (const AttemptPtr& attempt : attempts) Retry(attempt, failed_store, &error);
      return;
    }
  }

  lock.lock();
  if (current_ == nullptr ||
      (placed->fetcher != current_ && std::exchange(switching_store_, false))) {
    current_ = placed->fetcher;
    next_probe_ = Clock::now() + kProbeInterval;
  }
  lock.unlock();
  std::vector<ChunkFetcher::Want> wants;
  for (const AttemptPtr& attempt : attempts) {
    attempt->tried = placed;
    wants.push_back(WantFor(*placed, attempt->need));
    wants.back().done = RetryingCallback(attempt);
  }
  placed->fetcher->Fetch(std::move(wants), {.owner = this,
                                            .traffic = traffic_,
                                            .revalidate = fetcher != nullptr,
                                            .time_limit = context_.deadline});
}

}  // namespace dsec

#include "fs/fetch/chunk_fetcher.h"

#include <algorithm>

namespace dsec {
namespace {

// Each running request uses a thread, a connection, and a buffer for one chunk.
constexpr size_t kMaxRequests = 256;
constexpr size_t kMaxRequestsOfOwner = 72;
// If stalled layers have reached kMaxRequests, every other layer can still run this many requests.
constexpr size_t kAssuredRequestsOfOwner = 2;
constexpr size_t kMaxThreads = 2048;
// Speculative requests have lower limits, which leaves connections free for readers.
constexpr size_t kMaxRequestsToSpeculate = 128;
// A layer speculates on one connection for each kLatencyPerConnection of the store's latency. With
// a nearby store, more connections would only cost threads.
constexpr double kLatencyPerConnection = 0.0003;
constexpr size_t kFewestConnectionsToSpeculate = 6;
constexpr size_t kMostConnectionsToSpeculate = 64;
constexpr size_t kMaxQueuedReadAheads = 1024;  // For each layer.

constexpr Duration kSilenceTimeout = std::chrono::seconds(10);

// For a caller that waits for a fetch of the same chunk from another location. If that copy is bad,
// the caller's own copy may still be good, so the error becomes a retryable one.
ChunkCallback ForOtherCopy(ChunkCallback done) {
  return [done = std::move(done)](const ChunkPtr& chunk, const Error* error) {
    const Error retryable(ErrorKind::kUnavailable, error != nullptr ? error->what() : "");
    done(chunk, error != nullptr ? &retryable : nullptr);
  };
}

}  // namespace

ChunkFetcher::ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache)
    : store_(std::make_shared<MeteredStore>(std::move(store))), cache_(cache), pool_(kMaxThreads) {}

void ChunkFetcher::Stop() {
  stop_.request_stop();
  pool_.AwaitIdle();  // The queued requests start and fail at once.
}

void ChunkFetcher::TakeCached(std::vector<Want>& wants) {
  std::erase_if(wants, [this](const Want& want) {
    if (!want.done) return cache_.Contains(want.digest);
    const ChunkPtr chunk = cache_.Find(want.digest, want.size);
    if (chunk) want.done(chunk, nullptr);
    return chunk != nullptr;
  });
}

void ChunkFetcher::Fetch(std::vector<Want> wants, const Options& options) {
  // The disk is read, and chunks are decompressed, without the lock.
  TakeCached(wants);
  if (wants.empty()) return;

  Callbacks after;
  std::vector<Want> fresh;
  std::vector<Digest> demanded;  // Chunks that were already pending, and that a reader now needs.
  std::vector<Want> just_arrived;
  std::unique_lock lock(mutex_);
  for (Want& want : wants) {
    const auto found = pending_.find(want.digest);
    if (found == pending_.end()) {
      // A chunk enters the cache before it leaves pending_, so it is always found in one of the
      // two.
      if (!want.arrived_before && cache_.HasRecent(want.digest)) {
        want.arrived_before = true;
        just_arrived.push_back(std::move(want));
        continue;
      }
      Pending& pending = pending_[want.digest] = {want.key, want.offset};
      if (want.done) pending.waiters.push_back(std::exchange(want.done, nullptr));
      fresh.push_back(std::move(want));
      continue;
    }
    Pending& pending = found->second;
    if (want.done) {
      const bool same_copy = *pending.key == *want.key && pending.offset == want.offset;
      pending.waiters.push_back(same_copy ? std::move(want.done)
                                          : ForOtherCopy(std::move(want.done)));
    }
    if (want.urgency == Urgency::kDemand) demanded.push_back(want.digest);
  }
  Enqueue(std::move(fresh), options);
  for (const Digest& digest : demanded) {
    if (RangeRequest* request = pending_.at(digest).queued_in) Promote(*request, digest, options);
  }
  std::list<RangeRequest>& read_aheads = owners_[options.owner].queue(Urgency::kReadAhead);
  for (; read_aheads.size() > kMaxQueuedReadAheads; read_aheads.pop_back()) {
    Abandon(read_aheads.back(), 0, Error(ErrorKind::kUnavailable, "the store is overloaded"),
            after);
  }
  StartRequests(options.owner);
  UnlockAndRun(lock, after);
  if (!just_arrived.empty()) Fetch(std::move(just_arrived), options);
}

bool ChunkFetcher::IsPending(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  return pending_.contains(digest);
}

void ChunkFetcher::Cancel(const void* owner) {
  Callbacks after;
  std::unique_lock lock(mutex_);
  for (const Urgency urgency : {Urgency::kReadAhead, Urgency::kPrefetch}) {
    for (const RangeRequest& request : std::exchange(owners_[owner].queue(urgency), {}))
      Abandon(request, 0, Error(ErrorKind::kUnavailable, "the fetch was cancelled"), after);
  }
  StartRequests(owner);
  UnlockAndRun(lock, after);
}

void ChunkFetcher::Enqueue(std::vector<Want> wants, const Options& options) {
  Owner& owner = owners_[options.owner];
  const auto older_read_aheads = owner.queue(Urgency::kReadAhead).begin();
  for (std::list<RangeRequest> planned = PlanRequests(std::move(wants), store_->link());
       !planned.empty();) {
    RangeRequest& request = planned.front();
    request.options = options;
    request.place = planned.begin();
    for (const Want& want : request.wants) pending_.at(want.digest).queued_in = &request;
    std::list<RangeRequest>& queue = owner.queue(request.urgency);
    queue.splice(request.urgency == Urgency::kReadAhead ? older_read_aheads : queue.end(), planned,
                 request.place);
  }
}

// A reader now needs a chunk of a queued speculative request. That chunk and all chunks after it
// move to a new kDemand request, since the reader will probably need those next.
void ChunkFetcher::Promote(RangeRequest& request, const Digest& digest, const Options& options) {
  if (request.urgency == Urgency::kDemand) return;
  const auto first = std::ranges::find(request.wants, digest, &Want::digest);
  std::list<RangeRequest>& demands = owners_[options.owner].queue(Urgency::kDemand);
  const auto place = demands.insert(
      demands.end(),
      {.wants = {first, request.wants.end()}, .urgency = Urgency::kDemand, .options = options});
  place->place = place;
  for (const Want& want : place->wants) pending_.at(want.digest).queued_in = &*place;
  request.wants.erase(first, request.wants.end());
  if (request.wants.empty())
    owners_.at(request.options.owner).queue(request.urgency).erase(request.place);
}

void ChunkFetcher::Abandon(const RangeRequest& request, size_t from, const Error& error,
                           Callbacks& after) {
  for (const Want& want : std::span(request.wants).subspan(from)) {
    for (ChunkCallback& done : pending_.at(want.digest).waiters) {
      after.emplace_back([done = std::move(done), error] { done(nullptr, &error); });
    }
    pending_.erase(want.digest);
  }
}

bool ChunkFetcher::MayStart(const Owner& owner, Urgency urgency) const {
  if (urgency == Urgency::kDemand) {
    return owner.running <
           (running_ < kMaxRequests ? kMaxRequestsOfOwner : kAssuredRequestsOfOwner);
  }
  const MeteredStore::Link link = store_->link();
  // A little over one round trip's worth of bytes in flight keeps the link full. Requests share it
  // equally, so more would only delay the first chunks of a trace, and the next reader.
  const uint64_t enough = std::clamp(link.RoundTripBytes() * 3 / 2, 2560 * kKiB, 64 * kMiB);
  const size_t connections = std::clamp(static_cast<size_t>(link.latency / kLatencyPerConnection),
                                        kFewestConnectionsToSpeculate, kMostConnectionsToSpeculate);
  return running_ < kMaxRequestsToSpeculate && owner.running < connections &&
         owner.speculating < enough;
}

void ChunkFetcher::StartRequests(const void* owner_id) {
  Owner& owner = owners_[owner_id];
  bool has_queued = false;
  for (std::list<RangeRequest>& queue : owner.queues) {
    for (; !queue.empty() && MayStart(owner, queue.front().urgency); queue.pop_front()) {
      const auto request = std::make_shared<RangeRequest>(std::move(queue.front()));
      ++running_;
      ++owner.running;
      if (request->urgency != Urgency::kDemand) {
        for (const Want& want : request->wants) owner.speculating += want.stored_size;
        request->queued = Clock::now();
      }
      for (const Want& want : request->wants) pending_.at(want.digest).queued_in = nullptr;
      pool_.Run([this, request] { Run(*request); });
    }
    has_queued = has_queued || !queue.empty();
  }
  if (has_queued && running_ >= kMaxRequestsToSpeculate && !std::exchange(owner.is_waiting, true))
    waiting_owners_.push_back(owner_id);
  if (!has_queued && owner.running == 0 && !owner.is_waiting) owners_.erase(owner_id);
}

// The owners take turns. One that the store's limits stop again goes to the back of the line.
void ChunkFetcher::StartWaitingOwners() {
  for (bool first = true; !waiting_owners_.empty() && (first || running_ < kMaxRequestsToSpeculate);
       first = false) {
    const void* owner = waiting_owners_.front();
    waiting_owners_.pop_front();
    owners_.at(owner).is_waiting = false;
    StartRequests(owner);
  }
}

void ChunkFetcher::Run(const RangeRequest& request) {
  const auto check_time = [&] {
    if (stop_.stop_requested()) Fail("the node is stopping");
    if (Clock::now() - request.queued > request.options.time_limit) {
      Fail(ErrorKind::kUnavailable, "the store is too slow");
    }
  };
  size_t next = 0;
  uint64_t to_skip = 0;
  std::string partial;
  const auto on_piece = [&](std::string_view piece) {
    check_time();
    request.options.traffic->fetched_bytes += piece.size();
    while (!piece.empty()) {
      const size_t skipped = std::min<uint64_t>(to_skip, piece.size());
      piece.remove_prefix(skipped);
      to_skip -= skipped;
      const Want& want = request.wants.at(next);
      const std::string_view part = piece.substr(0, want.stored_size - partial.size());
      piece.remove_prefix(part.size());
      partial.reserve(want.stored_size);
      if (partial.append(part).size() < want.stored_size) return;
      Arrived(request, want, std::exchange(partial, {}));
      if (++next < request.wants.size())
        to_skip = request.wants[next].offset - (want.offset + want.stored_size);
    }
  };
  Error error(ErrorKind::kDamaged, "the store sent fewer bytes than were requested");
  try {
    check_time();
    ++request.options.traffic->requests;
    store_->Read(*request.wants.front().key,
                 {.range = request.range(),
                  .revalidate = request.options.revalidate,
                  .once = true,
                  .patience = std::min(kSilenceTimeout, request.options.time_limit),
                  .stop = stop_.get_token()},
                 on_piece);
  } catch (const Error& thrown) {
    error = thrown;
  } catch (const std::exception& thrown) {
    error = Error(ErrorKind::kFailed, thrown.what());
  }

  if (next < request.wants.size()) ++request.options.traffic->failed_requests;

  Callbacks after;
  std::unique_lock lock(mutex_);
  Abandon(request, next, error, after);
  Owner& owner = owners_.at(request.options.owner);
  if (request.urgency != Urgency::kDemand) {
    for (const Want& want : std::span(request.wants).subspan(next))
      owner.speculating -= want.stored_size;
  }
  --running_;
  --owner.running;
  StartWaitingOwners();
  StartRequests(request.options.owner);
  UnlockAndRun(lock, after);
}

// Handles one complete chunk of a response. If the chunk is damaged, only its own waiters get an
// error, and the request continues.
void ChunkFetcher::Arrived(const RangeRequest& request, const Want& want, std::string stored) {
  // A callback may hold the last reference to a layer, so it must be destroyed outside the lock.
  std::vector<ChunkCallback> waiters;
  ChunkPtr chunk;
  const auto bytes = std::make_shared<const std::string>(std::move(stored));
  std::unique_lock lock(mutex_);
  const bool awaited = !pending_.at(want.digest).waiters.empty();
  if (awaited) {
    lock.unlock();
    chunk = Unpack(bytes, want.size, want.digest);
    lock.lock();
  }
  if (chunk || !awaited) cache_.Admit(want.digest, want.size, bytes, chunk);
  waiters = std::move(pending_.extract(want.digest).mapped().waiters);
  if (request.urgency != Urgency::kDemand) {
    owners_.at(request.options.owner).speculating -= want.stored_size;
    StartRequests(request.options.owner);
  }
  lock.unlock();

  std::optional<Error> error;
  if (awaited && !chunk) {
    error.emplace(ErrorKind::kDamaged,
                  fmt::format("the chunk at byte {} of {} does not match its digest", want.offset,
                              *want.key));
  }
  for (const ChunkCallback& done : waiters) done(chunk, error ? &*error : nullptr);
  cache_.LimitQueue();
}

void ChunkFetcher::UnlockAndRun(std::unique_lock<std::mutex>& lock, const Callbacks& after) {
  lock.unlock();
  for (const auto& callback : after) callback();
}

}  // namespace dsec

#include "fs/fetch/chunk_fetcher.h"

#include <algorithm>

#include "layerstore/format/chunk_codec.h"
#include "layerstore/read/pack_requests.h"

namespace dsec {
namespace {

// Each running request uses a thread, a connection, and a buffer for one chunk.
constexpr size_t kMaxRequests = 256;
constexpr size_t kMaxRequestsOfOwner = 32;
// If stalled layers have reached kMaxRequests, every other layer can still run this many requests.
constexpr size_t kAssuredRequestsOfOwner = 2;
constexpr size_t kMaxThreads = 2048;
// Speculative requests have lower limits, which leaves connections free for readers.
constexpr size_t kMaxRequestsToSpeculate = 128;
constexpr size_t kMaxRequestsOfOwnerToSpeculate = 24;
constexpr size_t kMaxQueuedReadAheads = 256;

constexpr uint64_t kLargestRequest = 4 * kMiB;
// A reader may end up waiting for the last chunk of a read-ahead request. Such a request is
// therefore limited to about one round trip's worth of bytes, but no less than this.
constexpr uint64_t kSmallestReadAheadLimit = 256 * kKiB;
// A prefetch starts with small requests, so that its first chunks arrive soon.
constexpr uint64_t kFirstPrefetchRequest = kMiB;
// Reading across unused bytes is cheaper than another request if they take at most this fraction
// (1/N) of a round trip.
constexpr uint64_t kGapsPerRoundTrip = 8;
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

struct ChunkFetcher::Request {
  std::vector<Want> wants;  // All in one object, in stored order, separated only by unused bytes.
  Urgency urgency = Urgency::kReadAhead;
  Options options;
  Clock::time_point queued = Clock::now();
  Queue::iterator place;

  ByteRange range() const {
    const uint64_t begin = wants.front().offset;
    return {begin, wants.back().offset + wants.back().stored_size - begin};
  }

  // Whether `want` can be added at the end of this request.
  bool CanAppend(const Want& want, const JoinLimits& limits) const {
    // A request may add speculative chunks after a reader's chunks, but never before them.
    if (*want.key != *wants.back().key || want.urgency < wants.back().urgency) return false;
    // The response is cut into chunks as it streams in, so the chunks must not overlap.
    ByteRange joined = range();
    return want.offset >= joined.offset + joined.size &&
           TryJoinRange(joined, {want.offset, want.stored_size}, limits);
  }
};

ChunkFetcher::ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache)
    : store_(std::make_shared<MeteredStore>(std::move(store))), cache_(cache), pool_(kMaxThreads) {}

void ChunkFetcher::Stop() {
  stop_.request_stop();
  pool_.AwaitIdle();  // The queued requests start and fail at once.
}

void ChunkFetcher::Fetch(std::vector<Want> wants, const Options& options) {
  Callbacks after;
  std::vector<Want> fresh;
  std::vector<Digest> demanded;  // Chunks that were already pending, and that a reader now needs.
  std::unique_lock lock(mutex_);
  for (Want& want : wants) {
    const auto found = pending_.find(want.digest);
    if (found == pending_.end()) {
      // Check the cache under the lock. A chunk enters the cache before it leaves pending_, so it
      // is always found in one of the two.
      if (cache_.Contains(want.digest)) {
        if (!want.done) continue;
        if (const ChunkPtr chunk = cache_.Find(want.digest, want.size)) {
          after.emplace_back([done = std::move(want.done), chunk] { done(chunk, nullptr); });
          continue;
        }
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
    if (Request* request = pending_.at(digest).queued_in) Promote(*request, digest, options);
  }
  Queue& read_aheads = queues_[static_cast<int>(Urgency::kReadAhead)];
  for (; read_aheads.size() > kMaxQueuedReadAheads; read_aheads.pop_back()) {
    Abandon(*read_aheads.back(), 0, Error(ErrorKind::kUnavailable, "the store is overloaded"),
            after);
  }
  StartRequests();
  UnlockAndRun(lock, after);
}

bool ChunkFetcher::IsPending(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  return pending_.contains(digest);
}

void ChunkFetcher::Cancel(const void* owner) {
  Callbacks after;
  std::unique_lock lock(mutex_);
  for (const Urgency urgency : {Urgency::kReadAhead, Urgency::kPrefetch}) {
    queues_[static_cast<int>(urgency)].remove_if([&](const RequestPtr& request) {
      if (request->options.owner != owner) return false;
      Abandon(*request, 0, Error(ErrorKind::kUnavailable, "the fetch was cancelled"), after);
      return true;
    });
  }
  UnlockAndRun(lock, after);
}

void ChunkFetcher::Enqueue(std::vector<Want> wants, const Options& options) {
  const uint64_t read_ahead_limit =
      std::clamp(store_->link().RoundTripBytes(), kSmallestReadAheadLimit, kLargestRequest);
  const uint64_t largest_gap = store_->link().RoundTripBytes() / kGapsPerRoundTrip;
  uint64_t planned = 0;
  const auto older_read_aheads = queues_[static_cast<int>(Urgency::kReadAhead)].begin();
  Request* open = nullptr;
  for (Want& want : wants) {
    const uint64_t limit =
        want.urgency == Urgency::kPrefetch
            ? std::min(kFirstPrefetchRequest + planned / 2, kLargestRequest)
            : (want.urgency == Urgency::kReadAhead ? read_ahead_limit : kLargestRequest);
    const uint64_t gap = std::min<uint64_t>(want.unused_before, largest_gap);
    if (open == nullptr || !open->CanAppend(want, {.largest_gap = gap, .largest_request = limit})) {
      Queue& queue = queues_[static_cast<int>(want.urgency)];
      const auto place =
          queue.insert(want.urgency == Urgency::kReadAhead ? older_read_aheads : queue.end(),
                       std::make_shared<Request>());
      open = place->get();
      *open = {.urgency = want.urgency, .options = options, .place = place};
    }
    planned += want.stored_size;
    pending_.at(want.digest).queued_in = open;
    open->wants.push_back(std::move(want));
  }
}

// A reader now needs a chunk of a queued speculative request. That chunk and all chunks after it
// move to a new kDemand request, since the reader will probably need those next.
void ChunkFetcher::Promote(Request& request, const Digest& digest, const Options& options) {
  if (request.urgency == Urgency::kDemand) return;
  const auto first = std::ranges::find(request.wants, digest, &Want::digest);
  Queue& demands = queues_[static_cast<int>(Urgency::kDemand)];
  const auto place = demands.insert(demands.end(), std::make_shared<Request>());
  **place = {.wants = {first, request.wants.end()},
             .urgency = Urgency::kDemand,
             .options = options,
             .place = place};
  for (const Want& want : (*place)->wants) pending_.at(want.digest).queued_in = place->get();
  request.wants.erase(first, request.wants.end());
  if (request.wants.empty()) queues_[static_cast<int>(request.urgency)].erase(request.place);
}

void ChunkFetcher::Abandon(const Request& request, size_t from, const Error& error,
                           Callbacks& after) {
  for (const Want& want : std::span(request.wants).subspan(from)) {
    for (ChunkCallback& done : pending_.at(want.digest).waiters) {
      after.emplace_back([done = std::move(done), error] { done(nullptr, &error); });
    }
    pending_.erase(want.digest);
  }
}

bool ChunkFetcher::MayStart(const Request& request) const {
  const auto of_owner = [&](const auto& counts) -> uint64_t {
    const auto found = counts.find(request.options.owner);
    return found == counts.end() ? 0 : found->second;
  };
  if (request.urgency == Urgency::kDemand) {
    return of_owner(running_by_owner_) <
           (running_ < kMaxRequests ? kMaxRequestsOfOwner : kAssuredRequestsOfOwner);
  }
  // Two round trips' worth of bytes in flight keeps the link full. More would only delay the next
  // reader.
  const uint64_t enough = std::clamp(2 * store_->link().RoundTripBytes(), 3 * kMiB, 64 * kMiB);
  return running_ < kMaxRequestsToSpeculate &&
         of_owner(running_by_owner_) < kMaxRequestsOfOwnerToSpeculate &&
         of_owner(speculating_) < enough;
}

void ChunkFetcher::StartRequests() {
  for (Queue& queue : queues_) {
    queue.remove_if([this](const RequestPtr& request) {
      if (!MayStart(*request)) return false;
      ++running_;
      ++running_by_owner_[request->options.owner];
      if (request->urgency != Urgency::kDemand) {
        for (const Want& want : request->wants)
          speculating_[request->options.owner] += want.stored_size;
        request->queued = Clock::now();
      }
      for (const Want& want : request->wants) pending_.at(want.digest).queued_in = nullptr;
      pool_.Run([this, request] { Run(*request); });
      return true;
    });
  }
}

void ChunkFetcher::Run(const Request& request) {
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

  Callbacks after;
  std::unique_lock lock(mutex_);
  Abandon(request, next, error, after);
  const void* owner = request.options.owner;
  if (request.urgency != Urgency::kDemand) {
    for (const Want& want : std::span(request.wants).subspan(next)) {
      speculating_[owner] -= want.stored_size;
    }
  }
  --running_;
  if (--running_by_owner_[owner] == 0) {
    running_by_owner_.erase(owner);
    speculating_.erase(owner);
  }
  StartRequests();
  UnlockAndRun(lock, after);
}

// Handles one complete chunk of a response. If the chunk is damaged, only its own waiters get an
// error, and the request continues.
void ChunkFetcher::Arrived(const Request& request, const Want& want, std::string stored) {
  // A callback may hold the last reference to a layer, so it must be destroyed outside the lock.
  std::vector<ChunkCallback> waiters;
  std::shared_ptr<PlainChunk> chunk;
  std::unique_lock lock(mutex_);
  const bool awaited = !pending_.at(want.digest).waiters.empty();
  if (awaited) {
    lock.unlock();
    chunk = std::make_shared<PlainChunk>(want.size, stored.size());
    if (!ExpandAndVerifyChunk(stored, want.digest, chunk->span())) chunk = nullptr;
    lock.lock();
  }
  if (chunk || !awaited) cache_.Admit(want.digest, want.size, std::move(stored), chunk);
  waiters = std::move(pending_.extract(want.digest).mapped().waiters);
  if (request.urgency != Urgency::kDemand) {
    speculating_[request.options.owner] -= want.stored_size;
    StartRequests();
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

#include "fs/fetch/chunk_fetcher.h"

#include <algorithm>

#include "layerstore/format/chunk_codec.h"

namespace dsec {
namespace {

// Each request has a thread, a connection, and one chunk's worth of buffer.
constexpr size_t kMaxRequests = 256;
constexpr size_t kMaxRequestsOfOwner = 32;
// When stalled layers have taken all of those, each other layer still gets a few.
constexpr size_t kAssuredRequestsOfOwner = 2;
constexpr size_t kMaxThreads = 2048;
// Speculation leaves the rest of both free for readers.
constexpr size_t kMaxRequestsToSpeculate = 128;
constexpr size_t kMaxRequestsOfOwnerToSpeculate = 24;
constexpr size_t kMaxQueuedGuesses = 256;

constexpr uint64_t kLargestRequest = 4 * kMiB;
// A reader may come to wait for the last chunk of a guess, so those are kept to about a round trip.
constexpr uint64_t kSmallestGuessLimit = 256 * kKiB;
// A plan starts small, so that its first chunks share the link with few others.
constexpr uint64_t kFirstPlanRequest = kMiB;
// An unused gap costs less than another request while it is this small a part of a round trip.
constexpr uint64_t kGapsPerRoundTrip = 8;
constexpr Duration kPatience = std::chrono::seconds(10);

// That another copy of a chunk is bad says nothing against the one that the caller asked for.
ChunkCallback ForOtherCopy(ChunkCallback done) {
  return [done = std::move(done)](const ChunkPtr& chunk, const Error* error) {
    const Error passing(ErrorKind::kUnavailable, error != nullptr ? error->what() : "");
    done(chunk, error != nullptr ? &passing : nullptr);
  };
}

}  // namespace

struct ChunkFetcher::Request {
  std::vector<Want> wants;  // In one object, with only unused bytes between them.
  Urgency urgency = Urgency::kGuess;
  Options options;
  Clock::time_point queued = Clock::now();
  Queue::iterator place;

  uint64_t size() const {
    return wants.back().offset + wants.back().stored_size - wants.front().offset;
  }
};

ChunkFetcher::ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache)
    : store_(std::make_shared<MeteredStore>(std::move(store))), cache_(cache), pool_(kMaxThreads) {}

void ChunkFetcher::Stop() {
  stop_.request_stop();
  pool_.AwaitIdle();  // Queued requests start, and fail at once.
}

void ChunkFetcher::Fetch(std::vector<Want> wants, const Options& options) {
  After after;
  std::vector<Want> fresh;
  std::vector<Digest> demanded;  // Of those that were wanted before.
  std::unique_lock lock(mutex_);
  for (Want& want : wants) {
    const auto found = pending_.find(want.digest);
    if (found == pending_.end()) {
      // Under the lock, since a chunk reaches the cache before it leaves pending_.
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
  Queue& guesses = queues_[static_cast<int>(Urgency::kGuess)];
  for (; guesses.size() > kMaxQueuedGuesses; guesses.pop_back()) {
    Abandon(*guesses.back(), 0, Error(ErrorKind::kUnavailable, "the store is overloaded"), after);
  }
  StartRequests();
  Unlocking(lock, after);
}

bool ChunkFetcher::IsOnItsWay(const Digest& digest) {
  const std::scoped_lock lock(mutex_);
  return pending_.contains(digest);
}

void ChunkFetcher::Cancel(const void* owner) {
  After after;
  std::unique_lock lock(mutex_);
  for (const Urgency urgency : {Urgency::kGuess, Urgency::kPlan}) {
    queues_[static_cast<int>(urgency)].remove_if([&](const RequestPtr& request) {
      if (request->options.owner != owner) return false;
      Abandon(*request, 0, Error(ErrorKind::kUnavailable, "the fetch was cancelled"), after);
      return true;
    });
  }
  Unlocking(lock, after);
}

void ChunkFetcher::Enqueue(std::vector<Want> wants, const Options& options) {
  const uint64_t guess_limit =
      std::clamp(store_->link().RoundTripBytes(), kSmallestGuessLimit, kLargestRequest);
  const uint64_t largest_gap = store_->link().RoundTripBytes() / kGapsPerRoundTrip;
  uint64_t planned = 0;
  const auto older_guesses = queues_[static_cast<int>(Urgency::kGuess)].begin();
  Request* open = nullptr;
  for (Want& want : wants) {
    const Want* last = open != nullptr ? &open->wants.back() : nullptr;
    const uint64_t limit = want.urgency == Urgency::kPlan
                               ? std::min(kFirstPlanRequest + planned / 2, kLargestRequest)
                               : (want.urgency == Urgency::kGuess ? guess_limit : kLargestRequest);
    const uint64_t gap = want.unused_before <= largest_gap ? want.unused_before : 0;
    // Guesses may ride behind a reader's chunks, but never in front of them.
    if (last == nullptr || *last->key != *want.key ||
        last->offset + last->stored_size + gap != want.offset || want.urgency < last->urgency ||
        open->size() + gap + want.stored_size > limit) {
      Queue& queue = queues_[static_cast<int>(want.urgency)];
      const auto place = queue.insert(want.urgency == Urgency::kGuess ? older_guesses : queue.end(),
                                      std::make_shared<Request>());
      open = place->get();
      *open = {.urgency = want.urgency, .options = options, .place = place};
    }
    planned += want.stored_size;
    pending_.at(want.digest).queued_in = open;
    open->wants.push_back(std::move(want));
  }
}

// The reader's chunk and all behind it become a request of their own: what was expected to follow
// it probably will.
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

void ChunkFetcher::Abandon(const Request& request, size_t from, const Error& error, After& after) {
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
  // Two round trips' worth keeps the link full. More would only delay the next reader.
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
  Error error(ErrorKind::kDamaged, "the store sent too little");
  try {
    check_time();
    store_->Read(*request.wants.front().key,
                 {.range = ByteRange{request.wants.front().offset, request.size()},
                  .revalidate = request.options.revalidate,
                  .once = true,
                  .patience = std::min(kPatience, request.options.time_limit),
                  .stop = stop_.get_token()},
                 on_piece);
  } catch (const Error& thrown) {
    error = thrown;
  } catch (const std::exception& thrown) {
    error = Error(ErrorKind::kFailed, thrown.what());
  }

  After after;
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
  Unlocking(lock, after);
}

// A damaged chunk fails alone: the rest of its request goes on.
void ChunkFetcher::Arrived(const Request& request, const Want& want, std::string stored) {
  std::vector<ChunkCallback> waiters;  // They may own a layer, so they must die outside the lock.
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
  cache_.KeepUp();
}

void ChunkFetcher::Unlocking(std::unique_lock<std::mutex>& lock, const After& after) {
  lock.unlock();
  for (const auto& callback : after) callback();
}

}  // namespace dsec

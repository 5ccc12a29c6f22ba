// Schedules the range requests to one store. ChunkSource decides which store to ask, and retries.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <unordered_map>
#include <vector>

#include <deque>
#include "base/error.h"
#include "base/thread_pool.h"
#include "fs/cache/node_cache.h"
#include "fs/fetch/metered_store.h"
#include "fs/fetch/range_request.h"

namespace dsec {

// Fetches chunks from one store into the node's cache. Requests run in parallel, neighbouring
// chunks share a request, and a chunk is fetched once however many callers want it. A callback
// receives only chunks that were verified against their digest. Failed requests are not retried.
// Safe for concurrent use.
//
// "Speculative" below means kReadAhead or kPrefetch.
class ChunkFetcher {
 public:
  using Want = RangeRequest::Want;
  using Options = RangeRequest::Options;

  ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache);
  ~ChunkFetcher() { Stop(); }

  // Fails all pending and future fetches, and returns when no request is running.
  void Stop();

  // Chunks that the node already has are not fetched. Chunks that are stored near each other share
  // a request, which takes the place in the queue of the first of them.
  void Fetch(std::vector<Want> wants, const Options& options);
  bool IsPending(const Digest& digest);
  // Drops the owner's speculative requests that have not started.
  void Cancel(const void* owner);

  const std::shared_ptr<MeteredStore>& store() const { return store_; }

 private:
  using Callbacks = std::vector<std::function<void()>>;

  struct Pending {
    std::shared_ptr<const std::string> key;
    uint64_t offset = 0;
    std::vector<ChunkCallback> waiters;
    RangeRequest* queued_in = nullptr;  // Null once the request has started.
  };

  // One layer's requests. Each layer has its own queues, so that no step looks at the requests of
  // all the others.
  struct Owner {
    std::list<RangeRequest> queues[3];  // Indexed by Urgency.
    size_t running = 0;
    // The bytes that its running speculative requests have yet to receive.
    uint64_t speculating = 0;
    bool is_waiting = false;  // Whether it is in waiting_owners_.

    std::list<RangeRequest>& queue(Urgency urgency) { return queues[static_cast<int>(urgency)]; }
  };

  // Passes cached chunks to their callbacks, and removes them from `wants`.
  void TakeCached(std::vector<Want>& wants);

  // The functions from Enqueue() to MayStart() require mutex_. `after` collects callbacks, which
  // must run after the mutex is released.
  void Enqueue(std::vector<Want> wants, const Options& options);
  void Promote(RangeRequest& request, const Digest& digest, const Options& options);
  void Abandon(const RangeRequest& request, size_t from, const Error& error, Callbacks& after);
  void StartRequests(const void* owner_id);
  void StartWaitingOwners();
  bool MayStart(const Owner& owner, Urgency urgency) const;

  void Run(const RangeRequest& request);
  void Arrived(const RangeRequest& request, const Want& want, std::string stored);
  static void UnlockAndRun(std::unique_lock<std::mutex>& lock, const Callbacks& after);

  const std::shared_ptr<MeteredStore> store_;
  NodeCache& cache_;
  std::stop_source stop_;

  std::mutex mutex_;  // Guards all below but the pool.
  std::unordered_map<Digest, Pending> pending_;
  std::unordered_map<const void*, Owner> owners_;
  // The owners whose next request waits for the store's other requests to end.
  std::deque<const void*> waiting_owners_;
  size_t running_ = 0;

  ThreadPool pool_;
};

}  // namespace dsec

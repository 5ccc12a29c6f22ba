// Schedules the range requests to one store. ChunkSource decides which store to ask, and retries.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/thread_pool.h"
#include "fs/cache/node_cache.h"
#include "fs/fetch/metered_store.h"

namespace dsec {

// Receives a chunk, or null and an error. It must not throw, and should not block.
using ChunkCallback = std::function<void(const ChunkPtr& chunk, const Error* error)>;

enum class Urgency {
  kDemand,     // A reader is waiting. These requests start before all others.
  kReadAhead,  // Near a recent read. The newest requests start first, and old ones are dropped.
  kPrefetch,   // From a profile or `dsecfsd prefetch`. These requests start in the order given.
};

// Fetches chunks from one store into the node's cache. Requests run in parallel, neighbouring
// chunks share a request, and a chunk is fetched once however many callers want it. A callback
// receives only chunks that were verified against their digest. Failed requests are not retried.
// Safe for concurrent use.
//
// "Speculative" below means kReadAhead or kPrefetch.
class ChunkFetcher {
 public:
  struct Want {
    Digest digest;
    uint32_t size = 0;
    std::shared_ptr<const std::string> key;
    uint64_t offset = 0;
    uint32_t stored_size = 0;
    Urgency urgency = Urgency::kReadAhead;
    // Optional. It is called once, on any thread, possibly before Fetch() returns.
    ChunkCallback done;
    // The number of bytes directly before this chunk that its layer does not use. A request may
    // read across them.
    uint32_t unused_before = 0;
  };

  struct Options {
    // Identifies the layer. No owner gets all the connections, so a stalled layer cannot block the
    // others.
    const void* owner = nullptr;
    bool revalidate = false;
    // A request fails after this long. For a speculative request, time in the queue does not count.
    Duration time_limit = std::chrono::seconds(60);
  };

  ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache);
  ~ChunkFetcher() { Stop(); }

  // Fails all pending and future fetches, and returns when no request is running.
  void Stop();

  // Chunks that the node already has are not fetched. Chunks can share a request only if they are
  // given in the order in which they are stored.
  void Fetch(std::vector<Want> wants, const Options& options);
  bool IsPending(const Digest& digest);
  // Drops the owner's speculative requests that have not started.
  void Cancel(const void* owner);

  const std::shared_ptr<MeteredStore>& store() const { return store_; }

 private:
  struct Request;
  using RequestPtr = std::shared_ptr<Request>;
  using Queue = std::list<RequestPtr>;

  struct Pending {
    std::shared_ptr<const std::string> key;
    uint64_t offset = 0;
    std::vector<ChunkCallback> waiters;
    Request* queued_in = nullptr;  // Null once the request has started.
  };

  // The functions from Enqueue() to MayStart() require mutex_. `after` collects callbacks, which
  // must run after the mutex is released.
  using Callbacks = std::vector<std::function<void()>>;
  void Enqueue(std::vector<Want> wants, const Options& options);
  void Promote(Request& request, const Digest& digest, const Options& options);
  void Abandon(const Request& request, size_t from, const Error& error, Callbacks& after);
  void StartRequests();
  bool MayStart(const Request& request) const;

  void Run(const Request& request);
  void Arrived(const Request& request, const Want& want, std::string stored);
  static void UnlockAndRun(std::unique_lock<std::mutex>& lock, const Callbacks& after);

  const std::shared_ptr<MeteredStore> store_;
  NodeCache& cache_;
  std::stop_source stop_;

  std::mutex mutex_;  // Guards all below but the pool.
  std::unordered_map<Digest, Pending> pending_;
  Queue queues_[3];  // Indexed by Urgency.
  std::unordered_map<const void*, size_t> running_by_owner_;
  size_t running_ = 0;
  // For each owner, the bytes that its running speculative requests have yet to receive.
  std::unordered_map<const void*, uint64_t> speculating_;

  ThreadPool pool_;
};

}  // namespace dsec

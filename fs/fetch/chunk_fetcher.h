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

// Gets a chunk, or null and the reason. It must not throw, and should not block.
using ChunkCallback = std::function<void(const ChunkPtr& chunk, const Error* error)>;

enum class Urgency {
  kDemand,  // A reader waits. It goes ahead of the other two.
  kGuess,   // Near a recent read. The newest go first, and old ones are dropped.
  kPlan,    // From a profile or a prefetch. They go in the order given.
};

// Brings chunks from one store into the node's cache: in parallel, neighbours in one request, and
// each once however many want it. A callback gets only what was checked against its digest. It
// makes one attempt, and leaves trying again to the caller. Safe for concurrent use.
class ChunkFetcher {
 public:
  struct Want {
    Digest digest;
    uint32_t size = 0;
    std::shared_ptr<const std::string> key;
    uint64_t offset = 0;
    uint32_t stored_size = 0;
    Urgency urgency = Urgency::kGuess;
    // May be empty. Called once, on any thread, perhaps before Fetch() returns.
    ChunkCallback done;
    // Bytes just before it that its layer does not use, which a request may read over.
    uint32_t unused_before = 0;
  };

  struct Options {
    // Whose they are. No owner gets all the connections, so one that stalls holds up no other.
    const void* owner = nullptr;
    bool revalidate = false;
    // When to give up on the store. It does not apply to speculation that still waits its turn.
    Duration time_limit = std::chrono::seconds(60);
  };

  ChunkFetcher(std::shared_ptr<ObjectStore> store, NodeCache& cache);
  ~ChunkFetcher() { Stop(); }

  // Fails all that is wanted, now and later, and returns when no request is running.
  void Stop();

  // Skips what the node has. Wants that should share a request must be given in stored order.
  void Fetch(std::vector<Want> wants, const Options& options);
  bool IsOnItsWay(const Digest& digest);
  // Drops the owner's speculation that has not started.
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
    Request* queued_in = nullptr;  // Null once it is on the wire.
  };

  // These need the lock. `after` collects callbacks, which must run without it.
  using After = std::vector<std::function<void()>>;
  void Enqueue(std::vector<Want> wants, const Options& options);
  void Promote(Request& request, const Digest& digest, const Options& options);
  void Abandon(const Request& request, size_t from, const Error& error, After& after);
  void StartRequests();
  bool MayStart(const Request& request) const;

  void Run(const Request& request);
  void Arrived(const Request& request, const Want& want, std::string stored);
  static void Unlocking(std::unique_lock<std::mutex>& lock, const After& after);

  const std::shared_ptr<MeteredStore> store_;
  NodeCache& cache_;
  std::stop_source stop_;

  std::mutex mutex_;  // Guards all below but the pool.
  std::unordered_map<Digest, Pending> pending_;
  Queue queues_[3];  // By urgency.
  std::unordered_map<const void*, size_t> running_by_owner_;
  size_t running_ = 0;
  // What speculative requests on the wire have yet to bring, by owner.
  std::unordered_map<const void*, uint64_t> speculating_;

  ThreadPool pool_;
};

}  // namespace dsec

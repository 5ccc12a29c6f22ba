// Groups the chunks that are wanted into range requests.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "fs/cache/plain_chunk.h"
#include "fs/fetch/metered_store.h"

namespace dsec {

// Receives a chunk, or null and an error. It must not throw, and should not block.
using ChunkCallback = std::function<void(const ChunkPtr& chunk, const Error* error)>;

enum class Urgency {
  kDemand,     // A reader is waiting. These requests start before all others.
  kReadAhead,  // Near a recent read. The newest requests start first, and old ones are dropped.
  kPrefetch,   // From a profile or `dsecfsd prefetch`. These requests start in the order given.
};

struct RangeRequest {
  struct Want {
    Digest digest;
    uint32_t size = 0;
    std::shared_ptr<const std::string> key;
    uint64_t offset = 0;
    uint32_t stored_size = 0;
    Urgency urgency = Urgency::kReadAhead;
    // Optional. It is called once, on any thread, possibly before Fetch() returns.
    ChunkCallback done;
    // The number of bytes directly before this chunk that its layer does not use. Any request may
    // read across them, but only a kPrefetch request may read across other bytes.
    uint32_t unused_before = 0;
    // Set by the fetcher once it has looked for this chunk among recent arrivals.
    bool arrived_before = false;
  };

  struct Options {
    // Identifies the layer. No owner gets all the connections, so a stalled layer cannot block the
    // others.
    const void* owner = nullptr;
    std::shared_ptr<Traffic> traffic = std::make_shared<Traffic>();  // The owner's.
    bool revalidate = false;
    // A request fails after this long. For a speculative request, time in the queue does not count.
    Duration time_limit = std::chrono::seconds(60);
  };

  std::vector<Want> wants;  // All in one object, in stored order.
  Urgency urgency = Urgency::kReadAhead;
  Options options;
  Clock::time_point queued = Clock::now();
  std::list<RangeRequest>::iterator place;  // Where it is while it is queued.

  ByteRange range() const;
};

// Returns requests for all of `wants`, in the order in which each request's first chunk was given.
// `link` decides how large a request may be, and how far it may read across bytes that nobody
// wants.
std::list<RangeRequest> PlanRequests(std::vector<RangeRequest::Want> wants,
                                     const MeteredStore::Link& link);

}  // namespace dsec

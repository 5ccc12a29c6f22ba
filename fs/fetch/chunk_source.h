// Finds a layer's chunks in its stores, with retries and fallback between the stores.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "base/backoff.h"
#include "fs/fetch/chunk_fetcher.h"
#include "fs/fetch/failed_reads.h"
#include "fs/fetch/store_table.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"

namespace dsec {

// The objects that all layers of a node share. They must outlive the layers, and `background` must
// be stopped first.
struct ReadContext {
  NodeCache& cache;
  // For work that may block on a store.
  ThreadPool& background;
  // For retries. Work in `background` waits for them, so they cannot share its threads.
  ThreadPool& retries;
  // How long a read waits for a store that is failing.
  Duration deadline;
  std::stop_token stop;
  FailedReads& failed_reads;
  // Lets a layer find other credentials for a store that refuses its own.
  const StoreTable* stores = nullptr;
};

// Gets one layer's chunks and chunk list pages. It loads their locations, reloads those when a
// chunk is not where expected, tries the other stores, and retries during an outage until the
// deadline. A damaged chunk is fetched from the next store by itself. An outage moves all reads to
// the next store, until the first one answers again. Safe for concurrent use.
class ChunkSource : public std::enable_shared_from_this<ChunkSource> {
 public:
  struct Need {
    Digest digest;
    uint32_t size = 0;
    bool is_page = false;
    uint64_t index = 0;  // The chunk's position in the chunk list, or the page's number.
    Urgency urgency = Urgency::kReadAhead;
    // Without a callback, only one attempt is made. A callback receives an error only after all
    // retries have failed.
    ChunkCallback done;
  };

  // The locations of the layer's chunks in one store.
  struct Placement {
    ChunkFetcher* fetcher = nullptr;
    std::vector<std::shared_ptr<const std::string>> pack_keys;
    std::vector<ChunkLocation> chunks;
    // For each chunk, the bytes before it in its pack that this layer does not use, such as chunks
    // of earlier versions.
    std::vector<uint32_t> unused_before;
    uint64_t stored_bytes = 0;
  };

  ChunkSource(const ReadContext& context, LayerRef layer);

  // Puts `fetchers` first among the stores to try. They must outlive all use of this object.
  void UseStores(const std::vector<ChunkFetcher*>& fetchers);
  // Appends those of `fetchers` that are not yet among the stores to try.
  void AddStores(const std::vector<ChunkFetcher*>& fetchers);
  std::vector<ChunkFetcher*> fetchers() const;
  StoreList stores() const;

  // Returns the placement in the store that is tried first, or null if none has been loaded yet.
  std::shared_ptr<const Placement> placement() const;
  // Like placement(), but loads the placement if necessary, which blocks and may throw.
  std::shared_ptr<const Placement> LoadPlacement();

  // Starts the fetches and returns without waiting for a store.
  void Get(std::vector<Need> needs);
  // Fetches chunks from explicit locations, such as a profile's pack. Only one attempt is made.
  void GetFrom(ChunkFetcher& fetcher, std::vector<ChunkFetcher::Want> wants) const;
  void CancelSpeculation();

  Traffic& traffic() const { return *traffic_; }
  // Counts a read that waited or failed, for the layer and for the store that is tried first.
  void CountRead(std::optional<uint64_t> wait_microseconds, bool failed) const;

 private:
  struct Attempt {
    Need need;
    Clock::time_point deadline;
    std::shared_ptr<const Placement> tried;  // The placement that the last request used.
    // The store to try next. Null means the store that is tried first.
    ChunkFetcher* next = nullptr;
    std::map<const ChunkFetcher*, int> hard_failures;
    bool met_outage = false;
    bool has_tried_all = false;  // Whether every store has been tried since the last pause.
  };
  using AttemptPtr = std::shared_ptr<Attempt>;

  ChunkFetcher::Want WantFor(const Placement& placement, const Need& need) const;
  ChunkCallback RetryingCallback(const AttemptPtr& attempt);
  // Queues another attempt after the store `failed` returned `error`, or reports the error if no
  // attempt is left.
  void Retry(const AttemptPtr& attempt, ChunkFetcher* failed, const Error* error);
  // NextStoreFor() and ReportDamage() require mutex_.
  ChunkFetcher* NextStoreFor(const Attempt& attempt, ChunkFetcher* failed) const;
  void ReportDamage(const Attempt& attempt, const ChunkFetcher* failed);
  void Recover();
  void Resend(ChunkFetcher* fetcher, const std::vector<AttemptPtr>& attempts);
  void ProbePreferredStores();
  // Reads the locations from the first of `fetchers` that has them.
  std::shared_ptr<const Placement> ReadPlacement(const std::vector<ChunkFetcher*>& fetchers,
                                                 bool once);

  const ReadContext context_;
  const LayerRef layer_;
  const std::shared_ptr<const std::string> chunk_list_key_;
  const std::shared_ptr<Traffic> traffic_ = std::make_shared<Traffic>();

  std::mutex load_mutex_;  // Held while the first placement loads.

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<ChunkFetcher*> fetchers_;
  std::map<const ChunkFetcher*, std::shared_ptr<const Placement>> placements_;
  // The store that is tried first. It always has an entry in placements_.
  ChunkFetcher* current_ = nullptr;
  // Set when current_ has failed as a whole. The next store that is tried then replaces it.
  bool switching_store_ = false;
  Clock::time_point next_probe_;
  std::set<std::string> reported_packs_;
  std::vector<AttemptPtr> retries_;
  bool recovering_ = false;
  Backoff backoff_;
  Clock::time_point last_recovery_;
};

}  // namespace dsec

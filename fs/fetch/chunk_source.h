#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "fs/fetch/chunk_fetcher.h"
#include "fs/fetch/failed_reads.h"
#include "fs/fetch/store_table.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/format/locations.h"
#include "layerstore/format/manifest.h"

namespace dsec {

// What all layers of a node share. It must outlive them, and `background` must stop first.
struct ReadContext {
  NodeCache& cache;
  // For work that may block on a store.
  ThreadPool& background;
  // How long a read waits for a store that is failing.
  Duration deadline;
  std::stop_token stop;
  FailedReads& failed_reads;
  // Where a layer finds other credentials for a store that refuses it.
  const StoreTable* stores = nullptr;
};

// Gets one layer's chunks and pages, whatever it takes: it knows where they lie, looks again when
// they are not there, tries the other stores, and waits out an outage. Damage sends one chunk to
// the next store, and an outage all of them, until the first store answers again. Safe for
// concurrent use.
class ChunkSource : public std::enable_shared_from_this<ChunkSource> {
 public:
  struct Need {
    Digest digest;
    uint32_t size = 0;
    bool is_page = false;
    uint64_t index = 0;  // Of the chunk in the chunk list, or of the page.
    Urgency urgency = Urgency::kGuess;
    // Without it there is one attempt. With it, an error is final.
    ChunkCallback done;
  };

  // Where the chunks lie in one store.
  struct Placement {
    ChunkFetcher* fetcher = nullptr;
    std::vector<std::shared_ptr<const std::string>> pack_keys;
    std::vector<ChunkLocation> chunks;
    std::vector<uint32_t> unused_before;  // Each of those, as earlier versions leave.
    uint64_t stored_bytes = 0;
  };

  ChunkSource(const ReadContext& context, LayerRef layer);

  // Puts these first among the stores to try. They must outlive all use of this object.
  void UseStores(const std::vector<ChunkFetcher*>& fetchers);
  // Puts these last, unless they are among them.
  void AddStores(const std::vector<ChunkFetcher*>& fetchers);
  std::vector<ChunkFetcher*> fetchers() const;
  StoreList stores() const;

  // In the store that is tried first. Null until something has had to be fetched.
  std::shared_ptr<const Placement> placement() const;
  // The same, but loads it if need be, which blocks and may throw.
  std::shared_ptr<const Placement> LoadPlacement();

  // Never blocks on a store.
  void Get(std::vector<Need> needs);
  // For chunks whose place is not in the layer's own packs. One attempt.
  void GetFrom(ChunkFetcher& fetcher, std::vector<ChunkFetcher::Want> wants) const;
  void CancelSpeculation();

 private:
  struct Attempt {
    Need need;
    Clock::time_point deadline;
    std::shared_ptr<const Placement> tried;  // Last.
    ChunkFetcher* next = nullptr;            // If null, the store that is tried first.
    std::map<const ChunkFetcher*, int> hard_failures;
    bool met_outage = false;
    bool has_tried_all = false;  // Since it last rested.
  };
  using AttemptPtr = std::shared_ptr<Attempt>;

  ChunkFetcher::Want WantFor(const Placement& placement, const Need& need) const;
  ChunkCallback RetryingCallback(const AttemptPtr& attempt);
  // `error` came from `failed`.
  void Retry(const AttemptPtr& attempt, ChunkFetcher* failed, const Error* error);
  ChunkFetcher* NextStoreFor(const Attempt& attempt,
                             ChunkFetcher* failed) const;                 // Needs the lock.
  void ReportDamage(const Attempt& attempt, const ChunkFetcher* failed);  // So does this.
  void Recover();
  void Resend(ChunkFetcher* fetcher, const std::vector<AttemptPtr>& attempts);
  void ConsiderReturning();
  // From the first of `fetchers` that has it.
  std::shared_ptr<const Placement> ReadPlacement(const std::vector<ChunkFetcher*>& fetchers,
                                                 bool once);

  const ReadContext context_;
  const LayerRef layer_;
  const std::shared_ptr<const std::string> chunk_list_key_;

  std::mutex load_mutex_;  // Held while the first placement loads.

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<ChunkFetcher*> fetchers_;
  std::map<const ChunkFetcher*, std::shared_ptr<const Placement>> placements_;
  ChunkFetcher* current_ = nullptr;  // The store that is tried first. It has a placement.
  bool leaving_ = false;  // It has failed as a whole, and the next store that is tried takes over.
  Clock::time_point next_return_;
  std::set<std::string> reported_packs_;
  std::vector<AttemptPtr> retries_;
  bool recovering_ = false;
  Duration backoff_{};
  Clock::time_point last_recovery_;
};

}  // namespace dsec

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "fs/fetcher.h"
#include "layerstore/locations.h"
#include "layerstore/manifest.h"
#include "layerstore/store_list.h"

namespace dsec {

// What all layers of a node share. It must outlive them, and `background` must stop first.
struct ReadContext {
  NodeCache& cache;
  // For work that may block on a store.
  ThreadPool& background;
  // How long a read waits for a store that is failing.
  Duration deadline;
  std::stop_token stop;
};

// Gets one layer's chunks and pages, whatever it takes: it knows where they lie, looks again when
// they are not there, tries the other stores, and waits out an outage. Safe for concurrent use.
class Supply : public std::enable_shared_from_this<Supply> {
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
    Fetcher* fetcher = nullptr;
    std::vector<std::shared_ptr<const std::string>> pack_keys;
    std::vector<ChunkLocation> chunks;
    uint64_t stored_bytes = 0;
  };

  Supply(const ReadContext& context, LayerRef layer);

  // Puts these first among the stores to try. They must outlive all use of this object.
  void UseStores(const std::vector<Fetcher*>& fetchers);
  std::vector<Fetcher*> fetchers() const;
  StoreList stores() const;

  // Null until something has had to be fetched.
  std::shared_ptr<const Placement> placement() const;
  // The same, but loads it if need be, which blocks and may throw.
  std::shared_ptr<const Placement> LoadPlacement();

  // Never blocks on a store.
  void Get(std::vector<Need> needs);
  // For chunks whose place is not in the layer's own packs. One attempt.
  void GetFrom(Fetcher& fetcher, std::vector<Fetcher::Want> wants) const;
  void CancelSpeculation();

 private:
  struct Attempt {
    Need need;
    Clock::time_point deadline;
    std::shared_ptr<const Placement> tried;  // Last.
    size_t hard_failures = 0;
  };
  using AttemptPtr = std::shared_ptr<Attempt>;

  Fetcher::Want WantFor(const Placement& placement, const Need& need) const;
  ChunkCallback RetryingCallback(const AttemptPtr& attempt);
  void Retry(const AttemptPtr& attempt, const Error* error);
  void Recover();
  std::shared_ptr<const Placement> ReadPlacement(size_t first_store);

  const ReadContext context_;
  const LayerRef layer_;
  const std::shared_ptr<const std::string> chunk_list_key_;

  std::mutex load_mutex_;  // Held while the first placement loads.

  mutable std::mutex mutex_;  // Guards all below.
  std::vector<Fetcher*> fetchers_;
  std::shared_ptr<const Placement> placement_;
  std::vector<AttemptPtr> retries_;
  bool recovering_ = false;
  Duration backoff_{};
  Clock::time_point last_recovery_;
};

}  // namespace dsec

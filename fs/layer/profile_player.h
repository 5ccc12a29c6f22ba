// Prefetches the chunks that a job is expected to read, according to the layer's profile.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "fs/layer/layer.h"
#include "fs/layer/page_warmer.h"
#include "layerstore/core/environment.h"
#include "layerstore/read/trace_mapping.h"

namespace dsec {

// Chooses which of the profile's traces to play, and when. Safe for concurrent use.
class ProfilePlayer : public std::enable_shared_from_this<ProfilePlayer> {
 public:
  struct Job {
    // Not set for a plain mount, on which any command may run.
    std::optional<uint64_t> command;
    std::optional<Environment> lender;
  };

  // The layer owns its player.
  explicit ProfilePlayer(std::weak_ptr<Layer> layer) : layer_(std::move(layer)) {}

  // Notes that a job is about to start. This does not load the profile, so a warm start sends no
  // request to the store.
  void Expect(Job job);
  // Tells the player where the layer is mounted, so that it can warm the page cache too.
  void SetMount(LayerMount mount);
  // Starts loading the profile in the background. Call this when the node turns out to lack part of
  // the layer.
  void StartLoading();
  // Call this when a reader needs a chunk that is not being fetched.
  void OnMiss(const Digest& chunk);

  // Whether a profile is predicting the reads well, in which case read-ahead would be wasted.
  bool IsAheadOfReaders() const;

 private:
  struct Track {
    std::shared_ptr<const Trace> trace;
    std::optional<Clock::time_point> played;
    // Whether at least the chunks that this trace shares with other traces have been requested.
    bool played_shared = false;
    bool played_without_pack = false;
    int misses = 0;
  };

  // The functions from here to WarmDeferredTrace() require mutex_.
  void LoadInBackground();
  void Adopt(Profile profile, ChunkFetcher* fetcher);
  void PlayFor(const Job& job);
  struct PlayOptions {
    bool only_shared = false;
    bool use_pack = true;
    bool warm_pages = false;  // Set only if the job is known to follow this trace.
  };
  void Play(Track& track, const PlayOptions& options);
  void WarmDeferredTrace();

  // Blocks, and must be called without mutex_.
  void Warm(const Layer& layer, MappedTrace trace);

  const std::weak_ptr<Layer> layer_;

  mutable std::mutex mutex_;  // Guards all below.
  LayerMount mount_;
  // A trace that was fetched before the layer was mounted, which happens with a fast store.
  std::optional<MappedTrace> deferred_trace_;
  std::vector<Job> waiting_jobs_;
  bool loading_ = false;
  std::optional<Clock::time_point> loaded_;
  ChunkFetcher* fetcher_ = nullptr;  // The fetcher of the store that has the profile.
  std::vector<Track> tracks_;
  // For each chunk, a bit mask of the tracks that contain it.
  std::unordered_map<Digest, uint32_t> tracks_of_chunk_;
  int unpredicted_misses_ = 0;
};

// Returns the layer's profile from the first of its stores that has one, extended with traces from
// `lender`.
std::pair<Profile, ChunkFetcher*> FindProfile(const Layer& layer,
                                              const std::optional<Environment>& lender);

// Starts fetching the chosen reads of `trace`. If `pack_store` is given, chunks that are still in
// the layer come from the trace's pack there. Returns the trace mapped onto this layer. Blocks
// until the needed pages of the chunk list have arrived.
MappedTrace FetchTrace(Layer& layer, const Trace& trace, std::vector<bool> chosen,
                       ChunkFetcher* pack_store);

}  // namespace dsec

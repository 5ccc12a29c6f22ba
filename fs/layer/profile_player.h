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

// Fetches ahead what a layer's profile says that a job will read. Safe for concurrent use.
class ProfilePlayer : public std::enable_shared_from_this<ProfilePlayer> {
 public:
  struct Job {
    // Nothing for a mount, on which anything may run.
    std::optional<uint64_t> command;
    std::optional<Environment> lender;
  };

  // The layer owns its player.
  explicit ProfilePlayer(std::weak_ptr<Layer> layer) : layer_(std::move(layer)) {}

  // Notes that a job is about to start. This alone asks no store, so a warm start stays silent.
  void Expect(Job job);
  // Where the jobs' mount of the layer is, so that their pages can be warmed too.
  void SetMount(LayerMount mount);
  // The node lacks something of the layer, so the profile is worth loading. Does not block.
  void Wake();
  // A reader needs a chunk that nobody is fetching.
  void OnMiss(const Digest& chunk);

  // Whether a profile is keeping ahead of the readers, so that guesses would be waste.
  bool IsLeading() const;

 private:
  struct Track {
    std::shared_ptr<const Trace> trace;
    std::optional<Clock::time_point> played;
    bool played_shared = false;  // At least what it has in common with other traces.
    bool played_without_pack = false;
    int misses = 0;
  };

  // All need the lock.
  void LoadInBackground();
  void Adopt(Profile profile, ChunkFetcher* fetcher);
  void PlayFor(const Job& job);
  struct Manner {
    bool only_shared = false;
    bool use_pack = true;
    bool warm_pages = false;  // Only for a job that is known to follow this trace.
  };
  void Play(Track& track, const Manner& manner);
  void WarmWhatCameEarly();

  // Needs no lock, and blocks.
  void Warm(const Layer& layer, MappedTrace trace);

  const std::weak_ptr<Layer> layer_;

  mutable std::mutex mutex_;  // Guards all below.
  LayerMount mount_;
  std::optional<MappedTrace> unwarmed_;  // From a fast store, a trace can end before the mount.
  std::vector<Job> waiting_jobs_;
  bool loading_ = false;
  std::optional<Clock::time_point> loaded_;
  ChunkFetcher* fetcher_ = nullptr;  // Of the store that has the profile.
  std::vector<Track> tracks_;
  std::unordered_map<Digest, uint32_t> tracks_of_chunk_;  // A bit for each.
  int unforeseen_misses_ = 0;
};

// The layer's profile from the first of its stores that has one, with what `lender` can add.
std::pair<Profile, ChunkFetcher*> FindProfile(const Layer& layer,
                                              const std::optional<Environment>& lender);

// Starts to fetch the chosen reads of `trace`, from its pack in `pack_store` where there is one and
// it still fits. Returns what they stand for in this layer. Blocks for the layer's
// pages.
MappedTrace FetchTrace(Layer& layer, const Trace& trace, std::vector<bool> chosen,
                       ChunkFetcher* pack_store);

}  // namespace dsec

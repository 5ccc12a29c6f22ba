// Prefetches what a layer's profile says that a job will read, and records what the job does read.
#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "fs/layer/layer.h"
#include "fs/prefetch/page_warmer.h"
#include "fs/prefetch/playback.h"
#include "fs/prefetch/profile_recorder.h"

namespace dsec {

// A trace of the job's own command, or the only trace if the command is not known, is fetched far
// ahead and put in the page cache. Of all other traces only the start is fetched, until the job
// turns out to follow one of them.
class ProfilePlayer final : public Prefetcher {
 public:
  // `layer` owns the player. Work in the background keeps the layer alive.
  ProfilePlayer(Layer& layer, bool records) : layer_(layer), records_(records) {}

  Cleanup BeginJob(Job job) override;
  void SetMount(LayerMount mount) override;
  void OnDownload() override;
  Read OnRead(std::span<const IndexedChunk> chunks, bool is_miss) override;
  void OnUnknownFile(const Trace::File& file) override;
  void Publish(bool now) override;
  bool IsPublishing() const override;

 private:
  struct Track {
    explicit Track(Trace played) : trace(std::move(played)) {}

    Trace trace;
    std::optional<Playback> playback;  // Set once the trace has been fitted to the layer.
    PageWarmer warmer;
    uint64_t lead = 0;  // Zero until the track is started.
    bool warms_pages = false;
    size_t warmers = 0;  // The threads in WarmFrom().
  };
  using TrackPtr = std::shared_ptr<Track>;

  // These require mutex_, and do their slow work in the background.
  void InBackground(std::function<void()> task);
  void Load(bool from_store);
  void Adopt(std::vector<Trace> traces);
  void StartTracksFor(const Job& job);
  void Start(const TrackPtr& track, uint64_t lead, bool warms_pages);
  bool Follow(Track& track, const IndexedChunk& chunk);
  void Advance(const TrackPtr& track);
  void Record(const IndexedChunk& chunk);
  void PublishIfChanged();
  bool HasLeader() const;

  // These block, and take mutex_ themselves.
  void Fit(const TrackPtr& track, uint64_t lead);
  void WarmFrom(Track& track, Playback::Segment* segment);
  bool Warm(Track& track, Playback::Segment& segment);

  Layer& layer_;
  const bool records_;

  mutable std::mutex mutex_;  // Guards all below, and the tracks.
  LayerMount mount_;
  std::vector<TrackPtr> tracks_;

  std::vector<Job> recent_jobs_;  // One for each command.
  size_t running_jobs_ = 0;
  size_t loads_running_ = 0;
  bool has_read_kept_profile_ = false;
  // When a miss may next load the profile from the store.
  Clock::time_point next_load_;
  std::set<Digest> lenders_asked_;
  size_t files_asked_ = 0;

  // By chunk index: those that a job has read, and those that we have put in the page cache.
  std::unordered_set<uint64_t> read_;
  std::unordered_set<uint64_t> warmed_;
  // Since the last job began.
  size_t surprises_ = 0;
  size_t late_reads_ = 0;
  uint64_t read_bytes_ = 0;
  bool foresaw_last_read_ = false;

  Observation observed_;
  Clock::time_point record_until_;
  Clock::time_point last_read_;
  Duration quiet_before_publishing_{};
  size_t published_reads_ = 0;
  size_t publishing_ = 0;
};

}  // namespace dsec

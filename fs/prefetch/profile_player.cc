#include "fs/prefetch/profile_player.h"

#include "base/process.h"
#include "base/text.h"
#include "fs/prefetch/profile_finder.h"

namespace dsec {
namespace {

// After this long, a miss loads the profile again.
constexpr Duration kFreshFor = std::chrono::seconds(30);
constexpr size_t kMaxRecentJobs = 8;
constexpr size_t kMaxTracks = 24;
constexpr size_t kMaxFilesAsked = 24;
constexpr unsigned kMaxWarmersOfTrack = 8;

// How far a trace is played before the job has followed any of it, in decompressed bytes. The
// traces of other commands share one lead. A mount or a server's sandbox is in less of a hurry than
// a command, so it can afford more.
constexpr uint64_t kLeadOfOwnCommand = 64 * kMiB;
constexpr uint64_t kLeadWithoutCommand = 48 * kMiB;
constexpr uint64_t kLeadOfOtherCommands = 16 * kMiB;
constexpr uint64_t kLongestLead = 256 * kMiB;
// A trace of another command is trusted once it has predicted this much, and nearly all reads.
constexpr uint64_t kBytesToTrust = 4 * kMiB;
// Two runs of a job never read exactly the same chunks. With more surprises than this, the job is
// taken to be a different one.
constexpr size_t kToleratedSurprises = 8;

// Recording ends this long after the last job began, or at this many reads.
constexpr Duration kRecordingTime = std::chrono::minutes(10);
constexpr size_t kMaxObservedReads = 65536;
// A job that goes on is published when its reads pause for this long, and twice as long each time.
constexpr Duration kFirstQuiet = std::chrono::seconds(2);

}  // namespace

void ProfilePlayer::InBackground(std::function<void()> task) {
  layer_.context().background.Run(
      [layer = layer_.shared_from_this(), task = std::move(task)] { BestEffort(task); });
}

Cleanup ProfilePlayer::BeginJob(Job job) {
  const std::scoped_lock lock(mutex_);
  // The kernel does not say who reads a shared layer, so jobs that overlap are recorded as one.
  const bool is_alone = running_jobs_++ == 0 || Clock::now() > record_until_;
  if (is_alone) {
    PublishIfChanged();
    observed_ = {};
    published_reads_ = 0;
    quiet_before_publishing_ = kFirstQuiet;
  }
  if (is_alone || (observed_.knows_command && job.command != observed_.command)) {
    observed_.knows_command = is_alone && job.command;
    observed_.command = observed_.knows_command ? *job.command : CommandId({RandomHex(8)});
  }
  record_until_ = Clock::now() + kRecordingTime;
  late_reads_ = 0;
  surprises_ = read_bytes_ = 0;

  const bool is_known = std::erase_if(recent_jobs_, [&](const Job& other) {
                          return other.command == job.command;
                        }) > 0;
  if (recent_jobs_.size() == kMaxRecentJobs) recent_jobs_.erase(recent_jobs_.begin());
  recent_jobs_.push_back(job);
  StartTracksFor(job);
  // A trace for this job may have been published since the profile was loaded.
  const auto is_its = [&](const TrackPtr& track) { return track->trace.command == job.command; };
  if (job.lender || (!is_known && loads_running_ == 0 && std::ranges::none_of(tracks_, is_its)))
    next_load_ = {};
  if (!std::exchange(has_read_kept_profile_, true)) Load(/*from_store=*/false);

  return Cleanup([this, layer = layer_.shared_from_this()] {
    const std::scoped_lock ending(mutex_);
    if (--running_jobs_ == 0) PublishIfChanged();
  });
}

void ProfilePlayer::SetMount(LayerMount mount) {
  const std::scoped_lock lock(mutex_);
  mount_ = std::move(mount);
  for (const TrackPtr& track : tracks_) Advance(track);
}

void ProfilePlayer::OnDownload() {
  const std::scoped_lock lock(mutex_);
  if (!recent_jobs_.empty()) Load(/*from_store=*/true);
}

void ProfilePlayer::Load(bool from_store) {
  std::optional<Environment> lender;
  for (const Job& job : recent_jobs_) {
    if (job.lender) lender = job.lender;
  }
  if (from_store) next_load_ = Clock::now() + kFreshFor;
  ++loads_running_;
  InBackground([this, lender, from_store] {
    Profile profile = ReadKeptProfile(layer_);
    if (from_store) {
      Profile other;
      BestEffort([&] { other = FindProfile(layer_, lender); });
      // With a store that it cannot write, the node's own copy may be the newer one.
      if (other.learned >= profile.learned || std::ranges::any_of(other.traces, &Trace::requested))
        std::swap(profile, other);
      profile.FillFrom(std::move(other));
    }
    std::unique_lock lock(mutex_);
    --loads_running_;
    Adopt(profile.traces);
    if (from_store && !HasLeader() && running_jobs_ > 0)
      layer_.predictor().Prepare(recent_jobs_.back().words);
    lock.unlock();
    if (from_store) KeepProfile(layer_, profile);
  });
}

void ProfilePlayer::Adopt(std::vector<Trace> traces) {
  for (Trace& trace : traces) {
    const auto is_same = [&](const TrackPtr& track) {
      return track->trace.command == trace.command && track->trace.layer == trace.layer;
    };
    const auto known = std::ranges::find_if(tracks_, is_same);
    if (known != tracks_.end() && (*known)->trace == trace) continue;
    if (known != tracks_.end() || tracks_.size() == kMaxTracks)
      tracks_.erase(known != tracks_.end() ? known : tracks_.begin());
    tracks_.push_back(std::make_shared<Track>(std::move(trace)));
  }
  for (const Job& job : recent_jobs_) StartTracksFor(job);
}

void ProfilePlayer::StartTracksFor(const Job& job) {
  const auto own = std::ranges::find_if(
      tracks_, [&](const TrackPtr& track) { return track->trace.command == job.command; });
  if (own != tracks_.end()) return Start(*own, kLeadOfOwnCommand, /*warms_pages=*/true);
  for (const TrackPtr& track : tracks_)
    Start(track, (job.command ? kLeadOfOtherCommands : kLeadWithoutCommand) / tracks_.size(),
          /*warms_pages=*/!job.command && tracks_.size() == 1);
}

void ProfilePlayer::Start(const TrackPtr& track, uint64_t lead, bool warms_pages) {
  // Prefetching must not evict what it has just fetched.
  lead = std::min(lead, layer_.context().cache.disk().usable() / 2);
  if (track->lead == 0) InBackground([this, track, lead] { Fit(track, lead); });
  track->lead = std::max(track->lead, lead);
  track->warms_pages |= warms_pages;
  Advance(track);
}

void ProfilePlayer::Fit(const TrackPtr& track, uint64_t lead) {
  Cleanup give_up([&] {
    const std::scoped_lock lock(mutex_);
    std::erase(tracks_, track);
  });
  FetchStartOfTrace(layer_, track->trace, lead);
  Playback playback = FitToLayer(layer_, track->trace);
  give_up.Cancel();
  const std::scoped_lock lock(mutex_);
  track->playback.emplace(std::move(playback));
  // The job has not waited for us.
  for (const IndexedChunk& chunk : observed_.chunks) track->playback->OnRead(chunk.index);
  Advance(track);
}

void ProfilePlayer::Advance(const TrackPtr& track) {
  if (!track->playback) return;
  Playback& playback = *track->playback;
  // Traces that only begin like the job share one limit.
  const uint64_t limit = std::min(kLongestLead, layer_.context().cache.disk().usable() / 2) /
                         (track->warms_pages ? 1 : std::max<size_t>(tracks_.size(), 1));
  std::vector<IndexedChunk> chunks;
  for (const Playback::Segment* segment : playback.Advance(track->lead, limit)) {
    for (const Playback::Step& step : playback.StepsOf(*segment)) {
      if (!read_.contains(step.chunk.index)) chunks.push_back(step.chunk);
    }
  }
  static const size_t most_warmers = std::min(CoreCount(), kMaxWarmersOfTrack);
  std::vector<Playback::Segment*> to_warm;
  while (track->warms_pages && !mount_.path.empty() && running_jobs_ > 0 &&
         track->warmers < most_warmers) {
    Playback::Segment* segment = playback.ClaimToWarm();
    if (segment == nullptr) break;
    to_warm.push_back(segment);
    ++track->warmers;
  }
  if (chunks.empty() && to_warm.empty()) return;
  InBackground([this, track, chunks = std::move(chunks), to_warm] {
    BestEffort([&] { FetchChunks(layer_, track->trace, chunks); });
    for (Playback::Segment* segment : to_warm)
      InBackground([this, track, segment] { WarmFrom(*track, segment); });
  });
}

// A job needs data faster than one core can decompress and verify it, so several threads do that,
// a segment each. The threads that answer the kernel then only copy.
void ProfilePlayer::WarmFrom(Track& track, Playback::Segment* segment) {
  while (segment != nullptr) {
    bool works = false;
    BestEffort([&] { works = Warm(track, *segment); });
    const std::scoped_lock lock(mutex_);
    segment = works && running_jobs_ > 0 ? track.playback->ClaimToWarm() : nullptr;
    if (segment == nullptr) --track.warmers;
  }
}

// Returns false if the layer has been unmounted.
bool ProfilePlayer::Warm(Track& track, Playback::Segment& segment) {
  const Playback& playback = track.playback.value();
  const auto is_in_kernel = [this](const Playback::Step& step) {
    return read_.contains(step.chunk.index) || warmed_.contains(step.chunk.index);
  };
  const std::span<const Playback::Step> all = playback.StepsOf(segment);
  std::vector<Playback::Step> steps(all.begin(), all.end());
  // The job may overtake this thread, so look again before each chunk.
  for (const Playback::Step& step : steps) {
    if (const std::scoped_lock lock(mutex_); is_in_kernel(step)) continue;
    if (layer_.context().cache.Find(step.chunk.digest, step.chunk.size)) continue;
    layer_.AwaitContent({&step.chunk, 1}, Urgency::kPrefetch, [](size_t, const ChunkPtr&) {});
  }

  std::unique_lock lock(mutex_);
  // A new command is getting a trace of its own, which is exact only if all its reads reach us.
  if (records_ && observed_.knows_command && observed_.command != track.trace.command) return true;
  segment.warmed = true;
  std::erase_if(steps, [&](const Playback::Step& step) {
    return is_in_kernel(step) || (step.is_probe && !segment.reached);
  });
  for (const Playback::Step& step : steps) {
    warmed_.insert(step.chunk.index);
    if (segment.reached) Record(step.chunk);
  }
  const LayerMount mount = mount_;
  lock.unlock();
  return steps.empty() || track.warmer.Warm(mount, steps, playback.paths());
}

Prefetcher::Read ProfilePlayer::OnRead(std::span<const IndexedChunk> chunks, bool is_miss) {
  const std::scoped_lock lock(mutex_);
  if (!chunks.empty() && std::ranges::all_of(chunks, [this](const IndexedChunk& chunk) {
        return warmed_.contains(chunk.index);
      }))
    return Read::kWarming;
  // A full cache gains from a profile too, since it can then be read ahead of the command.
  const bool lacks_profile =
      !recent_jobs_.empty() && recent_jobs_.back().command && surprises_ > 2 * kToleratedSurprises;
  if ((is_miss || lacks_profile) && loads_running_ == 0 && Clock::now() >= next_load_ &&
      !recent_jobs_.empty())
    Load(/*from_store=*/true);

  std::optional<bool> is_in_traces;
  for (const IndexedChunk& chunk : chunks) {
    if (warmed_.contains(chunk.index) || !read_.insert(chunk.index).second) continue;
    read_bytes_ += chunk.size;
    Record(chunk);
    bool is_known = false;
    for (const TrackPtr& track : tracks_) {
      const bool has_it = Follow(*track, chunk);
      if (has_it) Advance(track);
      is_known |= has_it || (track->warms_pages && !track->playback);
    }
    // If the chunk is missing and not on its way, the trace's own fetch has failed or is late.
    if (is_known && is_miss && ++late_reads_ > kToleratedSurprises) is_known = false;
    if (!is_known) ++surprises_;
    is_in_traces = is_known && is_in_traces.value_or(true);
  }
  // A read of the rest of a chunk is judged like the read before it.
  if (is_in_traces)
    foresaw_last_read_ = *is_in_traces || (HasLeader() && surprises_ <= kToleratedSurprises);
  return foresaw_last_read_ ? Read::kForeseen : Read::kSurprise;
}

// Returns whether the track has the chunk.
bool ProfilePlayer::Follow(Track& track, const IndexedChunk& chunk) {
  if (!track.playback) return false;
  const auto [segment, is_new] = track.playback->OnRead(chunk.index);
  if (segment == nullptr) return false;
  if (is_new && segment->warmed) {
    for (const Playback::Step& step : track.playback->StepsOf(*segment)) {
      if (warmed_.contains(step.chunk.index)) Record(step.chunk);
    }
  }
  const uint64_t followed = track.playback->followed_bytes();
  if (!track.warms_pages && followed >= kBytesToTrust && followed >= read_bytes_ / 8 * 7 &&
      read_bytes_ >= kBytesToTrust) {
    track.warms_pages = true;
    surprises_ = read_bytes_ = 0;
  }
  return true;
}

bool ProfilePlayer::HasLeader() const {
  return std::ranges::any_of(tracks_, [](const TrackPtr& track) { return track->warms_pages; });
}

void ProfilePlayer::OnUnknownFile(const Trace::File& file) {
  const std::scoped_lock lock(mutex_);
  if (recent_jobs_.empty() || files_asked_ == kMaxFilesAsked ||
      (HasLeader() && surprises_ <= kToleratedSurprises))
    return;
  ++files_asked_;
  lenders_asked_.insert(*layer_.name().digest());
  InBackground([this, file, command = recent_jobs_.back().command, asked = lenders_asked_] {
    std::vector<Trace> traces = BorrowTraces(layer_, file, command, asked);
    const std::scoped_lock relock(mutex_);
    for (const Trace& trace : traces) lenders_asked_.insert(trace.layer);
    Adopt(std::move(traces));
  });
}

void ProfilePlayer::Record(const IndexedChunk& chunk) {
  last_read_ = Clock::now();
  if (last_read_ < record_until_ && observed_.chunks.size() < kMaxObservedReads)
    observed_.chunks.push_back(chunk);
}

void ProfilePlayer::Publish(bool now) {
  const std::scoped_lock lock(mutex_);
  if (now || (publishing_ == 0 && Clock::now() - last_read_ > quiet_before_publishing_))
    PublishIfChanged();
}

void ProfilePlayer::PublishIfChanged() {
  if (!records_ ||
      std::exchange(published_reads_, observed_.chunks.size()) == observed_.chunks.size())
    return;
  quiet_before_publishing_ *= 2;
  Observation observed = observed_;
  for (const TrackPtr& track : tracks_) {
    if (!track->playback) continue;
    observed.was_lent |= track->warms_pages && track->trace.layer != *layer_.name().digest() &&
                         surprises_ <= observed.chunks.size() / 10;
    // Only a job that has ended has shown what it does not need.
    if (running_jobs_ > 0 || mount_.inherited) continue;
    for (const Playback::Segment& segment : track->playback->segments()) {
      if (!segment.fetched || segment.reached) continue;
      for (const Playback::Step& step : track->playback->StepsOf(segment)) {
        if (track->trace.command == observed.command && !read_.contains(step.chunk.index))
          observed.unread.insert(step.chunk.index);
      }
    }
  }
  ++publishing_;
  InBackground([this, observed = std::move(observed)] {
    BestEffort([&] { LearnTrace(layer_, observed); });
    const std::scoped_lock lock(mutex_);
    --publishing_;
  });
}

bool ProfilePlayer::IsPublishing() const {
  const std::scoped_lock lock(mutex_);
  return publishing_ > 0;
}

}  // namespace dsec

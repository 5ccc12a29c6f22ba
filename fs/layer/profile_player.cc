#include "fs/layer/profile_player.h"

#include <algorithm>
#include <bit>

#include "layerstore/format/keys.h"
#include "layerstore/read/profile_store.h"

namespace dsec {
namespace {

// After this long, a miss reloads the profile, and plays it again in case the cache has evicted its
// chunks.
constexpr Duration kFreshFor = std::chrono::seconds(30);
// Two runs of a job never read exactly the same chunks. With more misses than this, the job is
// taken to be a different one.
constexpr int kToleratedMisses = 8;
constexpr size_t kMaxWaitingJobs = 8;
// Changed files are few and scattered, so this many of their chunks are fetched before the
// profile's pack.
constexpr size_t kChangedChunksFirst = 128;

void FetchFromPack(const Layer& layer, const Trace& trace, const std::vector<bool>& chosen,
                   ChunkFetcher& store) {
  const auto key = std::make_shared<const std::string>(keys::ProfilePack(trace.pack));
  std::vector<ChunkFetcher::Want> wants;
  uint64_t offset = kHeaderSize;
  for (size_t i = 0; i < trace.reads.size(); ++i) {
    const PackEntry& chunk = trace.reads[i].chunk;
    if (chosen[i])
      wants.push_back(
          {chunk.digest, chunk.size, key, offset, chunk.stored_size, Urgency::kPrefetch});
    offset += chunk.stored_size;
  }
  layer.source().GetFrom(store, std::move(wants));
}

}  // namespace

std::pair<Profile, ChunkFetcher*> FindProfile(const Layer& layer,
                                              const std::optional<Environment>& lender) {
  for (ChunkFetcher* fetcher : layer.source().fetchers()) {
    Profile found[2];
    ParallelFor(lender ? 2 : 1, 2, [&](size_t i) {
      found[i] = i == 0 ? ReadProfile(*fetcher->store(), layer.name())
                        : BorrowProfile(*fetcher->store(), *lender, layer.name());
    });
    found[0].FillFrom(std::move(found[1]));
    if (found[0].traces.empty()) continue;
    layer.context().background.Run([path = layer.profile_path(), copy = found[0]] {
      BestEffort([&] { ReplaceFile(path, copy.Encode()); });
    });
    return {std::move(found[0]), fetcher};
  }
  return {};
}

MappedTrace FetchTrace(Layer& layer, const Trace& trace, std::vector<bool> chosen,
                       ChunkFetcher* pack_store) {
  // Prefetching stops at half of the cache's size, so that it cannot evict what it has just
  // fetched. Readers fetch the rest on demand.
  uint64_t planned = 0;
  for (size_t i = 0; i < chosen.size(); ++i) {
    planned += chosen[i] ? trace.reads[i].chunk.stored_size : 0;
    chosen[i] = chosen[i] && planned <= layer.context().cache.disk().usable() / 2;
  }
  // If the trace was recorded on this very layer, its whole pack is valid, and the fetch need not
  // wait for the metadata.
  const bool exact = trace.layer == *layer.name().digest();
  if (pack_store != nullptr && exact) FetchFromPack(layer, trace, chosen, *pack_store);
  layer.Load();
  MappedTrace mapped = MapTrace(trace, chosen, layer.files().image());
  const auto fetch_pack = [&] {
    if (pack_store != nullptr && !exact)
      FetchFromPack(layer, trace, mapped.seems_unchanged, *pack_store);
  };
  const std::vector<IndexedChunk> chunks = layer.AwaitChunksIn(mapped.ranges, fetch_pack);
  if (pack_store != nullptr && exact) return mapped;

  std::vector<ChunkSource::Need> first;
  std::vector<ChunkSource::Need> rest;
  for (const IndexedChunk& chunk : chunks) {
    if (layer.context().cache.Contains(chunk.digest)) continue;
    if (layer.source().LoadPlacement()->fetcher->IsPending(chunk.digest)) continue;
    const bool early = first.size() < kChangedChunksFirst;
    (early ? first : rest).push_back(chunk.Need(early ? Urgency::kReadAhead : Urgency::kPrefetch));
  }
  layer.source().Get(std::move(first));
  layer.source().Get(std::move(rest));
  return mapped;
}

void ProfilePlayer::Expect(Job job) {
  const std::scoped_lock lock(mutex_);
  const bool fresh = loaded_ && Clock::now() - *loaded_ < kFreshFor;
  if (fresh && !loading_ && !job.lender) PlayFor(job);
  // If the loaded profile has no trace for this job, one may have been recorded since. Remember the
  // job, so that its first miss reloads the profile.
  const auto matches_job = [&](const Track& track) { return track.trace->command == job.command; };
  if (fresh && !job.lender && std::ranges::any_of(tracks_, matches_job)) return;
  const auto is_same = [&](const Job& other) { return other.command == job.command; };
  std::erase_if(waiting_jobs_, is_same);
  if (waiting_jobs_.size() == kMaxWaitingJobs) waiting_jobs_.erase(waiting_jobs_.begin());
  waiting_jobs_.push_back(std::move(job));
}

void ProfilePlayer::SetMount(LayerMount mount) {
  const std::scoped_lock lock(mutex_);
  const bool is_new = mount.path != mount_.path;
  mount_ = std::move(mount);
  WarmDeferredTrace();
  const std::shared_ptr<Layer> layer = layer_.lock();
  if (!is_new || !layer || loaded_ || loading_) return;
  // Use the node's saved copy of the profile, if it has one. The chunks may all be in the disk
  // cache, but a new mount has nothing in the page cache.
  layer->context().background.Run([this, layer] {
    Profile kept;
    if (!BestEffort([&] { kept = Profile::Decode(ReadFile(layer->profile_path())); })) return;
    const std::scoped_lock relock(mutex_);
    if (loaded_ || !tracks_.empty()) return;
    Adopt(std::move(kept), layer->source().fetchers().front());
    for (Track& track : tracks_) {
      const auto matches_job = [&](const Job& job) { return job.command == track.trace->command; };
      if (std::ranges::any_of(waiting_jobs_, matches_job)) Play(track, {.warm_pages = true});
    }
  });
}

void ProfilePlayer::StartLoading() {
  const std::scoped_lock lock(mutex_);
  LoadInBackground();
}

void ProfilePlayer::OnMiss(const Digest& chunk) {
  const std::scoped_lock lock(mutex_);
  if (!waiting_jobs_.empty() || !loaded_ || Clock::now() - *loaded_ > kFreshFor) LoadInBackground();
  const auto found = tracks_of_chunk_.find(chunk);
  if (found == tracks_of_chunk_.end()) {
    ++unpredicted_misses_;
    return;
  }
  const bool any_played =
      std::ranges::any_of(tracks_, [](const Track& track) { return track.played.has_value(); });
  Track& track = tracks_[std::countr_zero(found->second)];
  // Once a trace has been played, a single chunk in common with another trace is not enough reason
  // to play that one too.
  if (++track.misses < (any_played ? 3 : 1)) return;
  if (!track.played || Clock::now() - *track.played > kFreshFor) {
    Play(track, {});
  } else if (!track.played_without_pack) {
    // The trace was played and still misses, so its pack is missing or damaged.
    Play(track, {.use_pack = false});
  } else {
    ++unpredicted_misses_;
  }
}

bool ProfilePlayer::IsAheadOfReaders() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(tracks_, &Track::played_shared) &&
         unpredicted_misses_ <= kToleratedMisses;
}

void ProfilePlayer::LoadInBackground() {
  const std::shared_ptr<Layer> layer = layer_.lock();
  if (!layer || std::exchange(loading_, true)) return;
  std::optional<Environment> lender;
  for (const Job& job : waiting_jobs_) {
    if (job.lender) lender = job.lender;
  }
  layer->context().background.Run([self = shared_from_this(), layer, lender] {
    std::pair<Profile, ChunkFetcher*> found;
    BestEffort([&] { found = FindProfile(*layer, lender); });
    const std::scoped_lock lock(self->mutex_);
    self->Adopt(std::move(found.first), found.second);
    for (const Job& job : std::exchange(self->waiting_jobs_, {})) self->PlayFor(job);
    self->loaded_ = Clock::now();
    self->loading_ = false;
  });
}

void ProfilePlayer::Adopt(Profile profile, ChunkFetcher* fetcher) {
  fetcher_ = fetcher;
  std::vector<Track> tracks;
  tracks_of_chunk_.clear();
  for (Trace& trace : profile.traces) {
    for (const Trace::Read& read : trace.reads)
      tracks_of_chunk_[read.chunk.digest] |= 1U << tracks.size();
    const auto known = std::ranges::find(tracks_, trace.pack,
                                         [](const Track& track) { return track.trace->pack; });
    tracks.push_back(known != tracks_.end() ? *known
                                            : Track{std::make_shared<Trace>(std::move(trace))});
  }
  tracks_ = std::move(tracks);
}

// For a command that has a trace, plays that trace. For an unknown command, plays the chunks that
// several traces share, and OnMiss() later picks a trace. For a plain mount, which is in no hurry,
// plays every trace.
void ProfilePlayer::PlayFor(const Job& job) {
  const auto fits = [&](const Track& track) {
    return !job.command || tracks_.size() == 1 || track.trace->command == job.command;
  };
  const bool known = std::ranges::any_of(tracks_, fits);
  for (Track& track : tracks_) {
    if (track.played || (known ? !fits(track) : track.played_shared)) continue;
    Play(track, {.only_shared = !known,
                 .warm_pages = tracks_.size() == 1 || track.trace->command == job.command});
  }
}

void ProfilePlayer::Play(Track& track, const PlayOptions& options) {
  const std::shared_ptr<Layer> layer = layer_.lock();
  if (!layer) return;
  std::vector<bool> chosen;
  chosen.reserve(track.trace->reads.size());
  for (const Trace::Read& read : track.trace->reads) {
    chosen.push_back(!options.only_shared ||
                     !std::has_single_bit(tracks_of_chunk_.at(read.chunk.digest)));
  }
  track.played_shared = true;
  if (!options.only_shared) {
    track.played = Clock::now();
    track.played_without_pack = !options.use_pack;
    track.misses = unpredicted_misses_ = 0;
  }
  layer->context().background.Run([this, layer, trace = track.trace, chosen, options,
                                   pack_store = options.use_pack ? fetcher_ : nullptr] {
    BestEffort([&] {
      MappedTrace mapped = FetchTrace(*layer, *trace, chosen, pack_store);
      if (options.warm_pages) Warm(*layer, std::move(mapped));
    });
  });
}

void ProfilePlayer::Warm(const Layer& layer, MappedTrace trace) {
  bool too_early = false;
  WarmPages(layer, trace, [&] {
    const std::scoped_lock lock(mutex_);
    too_early = mount_.path.empty();
    return mount_;
  });
  if (!too_early) return;
  const std::scoped_lock lock(mutex_);
  deferred_trace_ = std::move(trace);
  WarmDeferredTrace();
}

void ProfilePlayer::WarmDeferredTrace() {
  const std::shared_ptr<Layer> layer = layer_.lock();
  if (!layer || !deferred_trace_ || mount_.path.empty()) return;
  layer->context().background.Run([this, layer, trace = std::move(*deferred_trace_)] {
    BestEffort([&] { Warm(*layer, trace); });
  });
  deferred_trace_.reset();
}

}  // namespace dsec

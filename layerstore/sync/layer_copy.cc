#include "layerstore/sync/layer_copy.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/dedup/scatter_limit.h"
#include "layerstore/keys.h"
#include "layerstore/layer_objects.h"
#include "layerstore/publish.h"
#include "layerstore/relocate.h"

namespace dsec {
namespace {

// Each takes up to about 200 MiB of memory, for reads ahead and packs on their way.
constexpr size_t kLargeLayersAtOnce = 3;
constexpr uint64_t kSmallLayerBytes = 16 * kMiB;

// Runs `step` for each job that has not failed.
template <typename Job, typename Step>
void ForEach(std::vector<Job>& jobs, size_t threads, const Step& step) {
  ParallelFor(jobs.size(), threads, [&](size_t i) {
    try {
      if (jobs[i].layer->failure.empty()) step(jobs[i]);
    } catch (const Error& error) {
      if (!error.IsLoss()) throw;
      jobs[i].layer->failure = error.what();
    }
  });
}

}  // namespace

void LayerCopier::Copy(const std::vector<LayerToCopy*>& layers) {
  std::vector<Job> jobs;
  jobs.reserve(layers.size());
  for (LayerToCopy* layer : layers) jobs.push_back({layer});
  auto profiles = std::async(std::launch::async, [&] {
    writable_.get();
    ParallelFor(layers.size(), kLargeLayersAtOnce, [&](size_t i) { CopyProfiles(*layers[i]); });
  });

  ForEach(jobs, kObjectsAtOnce, [this](Job& job) { Examine(job); });
  std::erase_if(jobs, [](const Job& job) { return job.is_there || !job.layer->failure.empty(); });
  ForEach(jobs, kObjectsAtOnce, [this](const Job& job) {
    for (const Chunk& chunk : job.chunks) known_.Search(chunk.digest);
  });
  Assign(jobs);
  writable_.get();
  if (!dry_run_) {
    for (const bool small : {true, false}) {
      ForEach(jobs, small ? kObjectsAtOnce : kLargeLayersAtOnce, [&](const Job& job) {
        if ((job.layer->manifest.unpacked_bytes < kSmallLayerBytes) == small)
          CopyContent(job, job.to_copy, /*with_objects=*/true);
      });
    }
    ForEach(jobs, kObjectsAtOnce, [this](const Job& job) { Commit(job); });
  }
  profiles.get();
}

void LayerCopier::Examine(Job& job) {
  const LayerToCopy& layer = *job.layer;
  job.is_there = HasWholeLayer(to_, layer.digest(), known_.condemned());
  if (job.is_there) return;
  auto predecessor =
      std::async(std::launch::async, [&] { known_.AddPredecessorOf(layer.names.front()); });
  auto index = std::async(std::launch::async, [this] { known_.LoadIndex(); });
  FromAnyStore(Alone(from_), layer.names.front().Label(),
               [&](ObjectStore&, const ReadOptions& options) {
                 job.chunks = ReadChunkList(from_, layer.digest(), layer.manifest, options);
                 job.source = ReadLocations(from_, layer.digest(), options);
                 CheckLocations(layer.manifest, job.source);
               });
  predecessor.get();
  index.get();
}

// A chunk that TO lacks falls to the first layer that has it.
void LayerCopier::Assign(std::vector<Job>& jobs) {
  std::unordered_set<Digest> assigned;
  for (Job& job : jobs) {
    SyncTotals totals;
    ScatterLimit scatter;
    for (size_t i = 0, stretch_end = 0; i < job.chunks.size(); ++i) {
      if (i == stretch_end) {
        for (uint64_t bytes = 0; stretch_end < job.chunks.size() && bytes < ScatterLimit::kStretch;
             ++stretch_end) {
          bytes += job.chunks[stretch_end].size;
          if (const auto place = known_.Find(job.chunks[stretch_end].digest)) scatter.Count(*place);
        }
        scatter.Decide();
      }
      const Digest& digest = job.chunks[i].digest;
      const std::optional<ChunkPlace> place = known_.Find(digest);
      const bool lacking =
          (!place || scatter.ShouldStoreAgain(*place)) && assigned.insert(digest).second;
      if (lacking) job.to_copy.push_back(i);
      (lacking ? totals.chunk_bytes : totals.spared_bytes) += job.source.chunks[i].stored_size;
    }
    add_(dry_run_ ? SyncTotals{1, job.to_copy.size(), totals.chunk_bytes, 0, totals.spared_bytes}
                  : SyncTotals{.spared_bytes = totals.spared_bytes});
    job.source = {};
  }
}

void LayerCopier::CopyContent(const Job& job, const std::vector<size_t>& chunks,
                              bool with_objects) {
  const StoredLayer source(Alone(from_), job.layer->names.front());
  PackWriter packs(known_.log(), PackWriter::Keeping::kAsWritten);
  CopyChunks(source, chunks, packs,
             [this](size_t bytes) { add_({.chunks = 1, .chunk_bytes = bytes}); });
  // Beside the last uploads, when the processor has nothing else to do.
  auto objects = std::async(std::launch::async, [&] {
    if (with_objects) CopyLayerContent(source, to_);
  });
  packs.Flush();
  objects.get();
  for (const size_t i : chunks)
    known_.Replace(job.chunks[i].digest, *packs.Find(job.chunks[i].digest));
}

void LayerCopier::Commit(const Job& job) {
  // Those that fell to a layer which then failed.
  std::vector<size_t> left;
  for (size_t i = 0; i < job.chunks.size(); ++i) {
    if (!known_.Find(job.chunks[i].digest)) left.push_back(i);
  }
  if (!left.empty()) CopyContent(job, left, /*with_objects=*/false);
  std::vector<ChunkPlace> places;
  places.reserve(job.chunks.size());
  for (const Chunk& chunk : job.chunks) places.push_back(*known_.Find(chunk.digest));
  const Digest& digest = job.layer->digest();
  known_.condemned().CheckWithin(kLongestBuild);
  CommitLayer(to_, job.layer->manifest, Locations::Of(digest, places));
  add_({.layers = 1});
}

void LayerCopier::CopyProfiles(const LayerToCopy& layer) {
  for (const LayerRef& name : layer.names) {
    for (const std::string& key : ProfileKeys(name)) {
      std::unique_lock lock(profiles_mutex_);
      const bool is_first = profiles_.insert(key).second;
      lock.unlock();
      if (is_first) CopyProfile(key);
    }
  }
}

// TO keeps its own traces of other commands, as far as there is room.
void LayerCopier::CopyProfile(const std::string& key) {
  Profile profile = ReadProfileAt(from_, key);
  std::erase_if(profile.traces, [this](const Trace& trace) { return !CopyProfilePack(trace); });
  if (profile.traces.empty() || dry_run_) return;
  Profile present = ReadProfileAt(to_, key);
  const auto is_present = [&](const Trace& trace) {
    return std::ranges::count(present.traces, trace.pack, &Trace::pack) > 0;
  };
  if (std::ranges::all_of(profile.traces, is_present)) return;
  profile.FillFrom(std::move(present));
  to_.Put(key, profile.Encode());
}

// The copy keeps the pack's id, by which the next sync knows it. Returns whether TO has it.
bool LayerCopier::CopyProfilePack(const Trace& trace) {
  const auto copy = [this, trace] {
    const std::string key = keys::ProfilePack(trace.pack);
    if (to_.Size(key)) return true;
    if (known_.condemned().Has(trace.pack)) return false;
    if (dry_run_) {
      add_({.profile_bytes = from_.Size(key).value_or(0)});
      return true;
    }
    const std::string pack = from_.GetIfExists(key).value_or("");
    if (pack.empty() || !IsPackOf(trace, pack)) return false;
    to_.Put(key, pack);
    add_({.profile_bytes = pack.size()});
    return true;
  };
  std::unique_lock lock(profiles_mutex_);
  const auto [entry, is_new] = profile_packs_.try_emplace(trace.pack);
  if (is_new) entry->second = std::async(std::launch::deferred, copy).share();
  const std::shared_future<bool> copied = entry->second;
  lock.unlock();
  return copied.get();
}

}  // namespace dsec

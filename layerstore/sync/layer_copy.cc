#include "layerstore/sync/layer_copy.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/dedup/scatter_limit.h"
#include "layerstore/publish/mend.h"
#include "layerstore/publish/publish.h"
#include "layerstore/publish/relocate.h"
#include "layerstore/read/layer_objects.h"
#include "layerstore/sync/profile_copy.h"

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
    CopyProfiles(from_, to_, layers, known_.condemned(), dry_run_, add_);
  });

  ForEach(jobs, kObjectsAtOnce, [this](Job& job) { Examine(job); });
  std::erase_if(jobs, [](const Job& job) { return job.is_there || !job.layer->failure.empty(); });
  ForEach(jobs, kObjectsAtOnce, [this](const Job& job) {
    for (const Chunk& chunk : job.chunks) known_.Search(chunk.digest);
  });
  writable_.get();
  if (!dry_run_) ForEach(jobs, kLargeLayersAtOnce, [this](const Job& job) { CheckShared(job); });
  Assign(jobs);
  if (!dry_run_) {
    for (const bool small : {true, false}) {
      ForEach(jobs, small ? kObjectsAtOnce : kLargeLayersAtOnce, [&](const Job& job) {
        if ((job.layer->manifest.unpacked_bytes < kSmallLayerBytes) == small)
          CopyContent(job, job.to_copy, /*with_objects=*/true);
      });
    }
    ForEach(jobs, kObjectsAtOnce, [this](const Job& job) { Commit(job); });
    std::vector<Digest> whole;
    for (const LayerToCopy* layer : layers) {
      if (layer->failure.empty()) whole.push_back(layer->digest());
    }
    MendOthers(checker_, whole);
  }
  profiles.get();
}

void LayerCopier::Examine(Job& job) {
  const LayerToCopy& layer = *job.layer;
  job.is_there =
      HasWholeLayer(checker_, layer.digest(), known_.condemned(),
                    layer.is_published || dry_run_ ? Scrutiny::kSuspect : Scrutiny::kUnguarded);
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

// Whatever is found damaged then counts as lacking.
void LayerCopier::CheckShared(const Job& job) {
  std::vector<ChunkClaim> claims;
  for (const Chunk& chunk : job.chunks) {
    if (const auto place = known_.Find(chunk.digest))
      claims.push_back({chunk.digest, chunk.size, *place});
  }
  checker_.FindFalse(claims, Scrutiny::kUnguarded);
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

}  // namespace dsec

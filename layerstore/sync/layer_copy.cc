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

// Each large layer takes up to about 200 MiB of memory, for read-ahead and for packs being
// uploaded.
constexpr size_t kLargeLayersAtOnce = 3;
constexpr uint64_t kSmallLayerBytes = 16 * kMiB;

// Runs `step` for each job that has not failed.
template <typename Job, typename Step>
void ForEachJob(std::vector<Job>& jobs, size_t threads, const Step& step) {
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
    CopyProfiles(from_, to_, layers, deduplicator_.condemned(), dry_run_, report_progress_);
  });

  ForEachJob(jobs, kObjectsAtOnce, [this](Job& job) { Examine(job); });
  std::erase_if(jobs,
                [](const Job& job) { return job.is_in_target || !job.layer->failure.empty(); });
  ForEachJob(jobs, kObjectsAtOnce, [this](const Job& job) {
    for (const Chunk& chunk : job.chunks) deduplicator_.Search(chunk.digest);
  });
  writable_.get();
  if (!dry_run_) ForEachJob(jobs, kLargeLayersAtOnce, [this](const Job& job) { CheckShared(job); });
  Assign(jobs);
  if (!dry_run_) {
    for (const bool small : {true, false}) {
      ForEachJob(jobs, small ? kObjectsAtOnce : kLargeLayersAtOnce, [&](const Job& job) {
        if ((job.layer->manifest.unpacked_bytes < kSmallLayerBytes) == small)
          CopyContent(job, job.to_copy, /*with_objects=*/true);
      });
    }
    ForEachJob(jobs, kObjectsAtOnce, [this](const Job& job) { Commit(job); });
    std::vector<Digest> whole;
    for (const LayerToCopy* layer : layers) {
      if (layer->failure.empty()) whole.push_back(layer->digest());
    }
    RepairOtherLayers(checker_, whole);
  }
  profiles.get();
}

void LayerCopier::Examine(Job& job) {
  const LayerToCopy& layer = *job.layer;
  job.is_in_target =
      HasWholeLayer(checker_, layer.digest(), deduplicator_.condemned(),
                    layer.is_published || dry_run_ ? Scrutiny::kSuspect : Scrutiny::kUnguarded);
  if (job.is_in_target) return;
  auto predecessor =
      std::async(std::launch::async, [&] { deduplicator_.AddPredecessorOf(layer.names.front()); });
  auto index = std::async(std::launch::async, [this] { deduplicator_.LoadIndex(); });
  FromAnyStore(Alone(from_), layer.names.front().Label(),
               [&](ObjectStore&, const ReadOptions& options) {
                 job.chunks = ReadChunkList(from_, layer.digest(), layer.manifest, options);
                 job.source = ReadLocations(from_, layer.digest(), options);
                 CheckLocations(layer.manifest, job.source);
               });
  predecessor.get();
  index.get();
}

// Verifies the chunks that would be reused. Those found damaged then count as missing from TO.
void LayerCopier::CheckShared(const Job& job) {
  std::vector<ChunkClaim> claims;
  for (const Chunk& chunk : job.chunks) {
    if (const auto place = deduplicator_.Find(chunk.digest))
      claims.push_back({chunk.digest, chunk.size, *place});
  }
  checker_.FindFalse(claims, Scrutiny::kUnguarded);
}

// Assigns each chunk that TO lacks to the first layer that has it.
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
          if (const auto place = deduplicator_.Find(job.chunks[stretch_end].digest))
            scatter.Count(*place);
        }
        scatter.Decide();
      }
      const Digest& digest = job.chunks[i].digest;
      const std::optional<ChunkPlace> place = deduplicator_.Find(digest);
      const bool lacking =
          (!place || scatter.ShouldStoreAgain(*place)) && assigned.insert(digest).second;
      if (lacking) job.to_copy.push_back(i);
      (lacking ? totals.chunk_bytes : totals.spared_bytes) += job.source.chunks[i].stored_size;
    }
    report_progress_(
        dry_run_ ? SyncTotals{1, job.to_copy.size(), totals.chunk_bytes, 0, totals.spared_bytes}
                 : SyncTotals{.spared_bytes = totals.spared_bytes});
    job.source = {};
  }
}

void LayerCopier::CopyContent(const Job& job, const std::vector<size_t>& chunks,
                              bool with_objects) {
  const StoredLayer source(Alone(from_), job.layer->names.front());
  PackWriter packs(deduplicator_.log(), PackWriter::Keeping::kAsWritten);
  CopyChunks(source, chunks, packs,
             [this](size_t bytes) { report_progress_({.chunks = 1, .chunk_bytes = bytes}); });
  // Compress and write the metadata during the last uploads, when the processor is idle.
  auto objects = std::async(std::launch::async, [&] {
    if (with_objects) CopyLayerContent(source, to_);
  });
  packs.Flush();
  objects.get();
  for (const size_t i : chunks)
    deduplicator_.Replace(job.chunks[i].digest, *packs.Find(job.chunks[i].digest));
}

void LayerCopier::Commit(const Job& job) {
  // Copy the chunks that were assigned to another layer whose copy then failed.
  std::vector<size_t> left;
  for (size_t i = 0; i < job.chunks.size(); ++i) {
    if (!deduplicator_.Find(job.chunks[i].digest)) left.push_back(i);
  }
  if (!left.empty()) CopyContent(job, left, /*with_objects=*/false);
  std::vector<ChunkPlace> places;
  places.reserve(job.chunks.size());
  for (const Chunk& chunk : job.chunks) places.push_back(*deduplicator_.Find(chunk.digest));
  const Digest& digest = job.layer->digest();
  deduplicator_.condemned().CheckWithin(kLongestBuild);
  CommitLayer(to_, job.layer->manifest, Locations::Of(digest, places));
  report_progress_({.layers = 1});
}

}  // namespace dsec

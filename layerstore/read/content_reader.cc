#include "layerstore/read/content_reader.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/pack_requests.h"
#include "layerstore/records/damage.h"

namespace dsec {
namespace {

using Step = ContentReader::Step;

// The batch limits bound the memory in use: two batches load while the steps of a third run.
constexpr uint64_t kBatchBytes = 16 * kMiB;
// The first batch is small, so that its steps run soon.
constexpr uint64_t kFirstBatchBytes = 2 * kMiB;
constexpr size_t kBatchSteps = 8192;
constexpr size_t kBatchesAhead = 2;

// The parallelism within one batch, and within one layer of a batch.
constexpr size_t kLayersReadAtOnce = 4;
constexpr size_t kRequestsAtOnce = 4;

// Stores the good chunks in their steps, and then throws if any chunk was bad.
void Fetch(ObjectStore& store, ReadOptions options, const Locations& locations,
           const PackRequest& request, const std::vector<Step*>& steps) {
  const std::string key = keys::Pack(locations.packs[request.pack]);
  options.range = request.range;
  const std::optional<std::string> bytes = store.GetIfExists(key, options);
  const std::string_view answer = bytes ? std::string_view(*bytes) : "";
  std::set<Digest> lost;
  for (const size_t member : request.members) {
    Step* step = steps[member];
    const std::string_view stored = request.Cut(answer, locations.chunks[step->piece.chunk_index]);
    std::string plain(step->piece.chunk.size, '\0');
    if (ExpandAndVerifyChunk(stored, step->piece.chunk.digest, plain)) {
      step->chunk = step->as_stored ? std::string(stored) : std::move(plain);
    } else {
      lost.insert(step->piece.chunk.digest);
    }
  }
  if (lost.empty()) return;
  // The first attempt may have used locations from before a repacking. A missing pack is therefore
  // reported as damage, which is retried with fresh locations. Only damage found in the retry is
  // recorded.
  if (options.revalidate) RecordDamage(store, {{locations.packs[request.pack], lost}});
  if (!bytes) Fail(ErrorKind::kDamaged, "{} is missing", key);
  Fail(ErrorKind::kDamaged, "a chunk in {} does not match its digest", key);
}

// Good chunks are kept from one store to the next, so two stores that are damaged in different
// places can together provide the layer.
void FetchFromLayer(const StoredLayer& layer, std::vector<Step*> steps) {
  const auto attempt = [&](ObjectStore& store, const ReadOptions& options) {
    std::erase_if(steps, [](const Step* step) { return !step->chunk.empty(); });
    const auto locations = layer.LocationsIn(store, options.revalidate);
    std::vector<ChunkLocation> wanted;
    wanted.reserve(steps.size());
    for (const Step* step : steps) wanted.push_back(locations->chunks[step->piece.chunk_index]);
    const std::vector<PackRequest> requests = PlanPackRequests(wanted);
    std::vector<std::exception_ptr> damage(requests.size());
    ParallelFor(requests.size(), kRequestsAtOnce, [&](size_t i) {
      try {
        Fetch(store, options, *locations, requests[i], steps);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kDamaged) throw;
        damage[i] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : damage) {
      if (error) std::rethrow_exception(error);
    }
  };
  FromAnyStore(layer.stores(), layer.name().Label(), attempt);
}

std::vector<Step> FetchBatch(std::vector<Step> steps) {
  std::map<const StoredLayer*, std::vector<Step*>> by_layer;
  for (Step& step : steps) {
    if (step.layer != nullptr) by_layer[step.layer].push_back(&step);
  }
  ParallelFor(by_layer.size(), kLayersReadAtOnce, [&](size_t i) {
    auto& [layer, own] = *std::next(by_layer.begin(), static_cast<ptrdiff_t>(i));
    FetchFromLayer(*layer, std::move(own));
  });
  return steps;
}

}  // namespace

void ContentReader::Read(const StoredLayer& layer, const FilePiece& piece, ByteSink use) {
  Add({&layer, piece, std::move(use)});
}

void ContentReader::ReadStored(const StoredLayer& layer, size_t chunk_index, ByteSink use) {
  const Chunk& chunk = layer.chunks()[chunk_index];
  Add({&layer,
       {.size = chunk.size, .chunk = chunk, .chunk_index = chunk_index},
       std::move(use),
       true});
}

void ContentReader::Then(std::function<void()> action) {
  Add({.use = [action = std::move(action)](std::string_view) { action(); }});
}

void ContentReader::Finish() {
  StartBatch();
  while (!batches_.empty()) RunOldestBatch();
}

void ContentReader::Add(Step step) {
  gathered_bytes_ += step.piece.chunk.size;
  gathered_.push_back(std::move(step));
  const uint64_t goal = std::min(kFirstBatchBytes + started_bytes_ / 2, kBatchBytes);
  if (gathered_bytes_ < goal && gathered_.size() < kBatchSteps) return;
  StartBatch();
  if (batches_.size() > kBatchesAhead) RunOldestBatch();
}

void ContentReader::StartBatch() {
  batches_.push_back(std::async(std::launch::async, FetchBatch, std::exchange(gathered_, {})));
  started_bytes_ += std::exchange(gathered_bytes_, 0);
}

void ContentReader::RunOldestBatch() {
  const std::vector<Step> steps = batches_.front().get();
  batches_.pop_front();
  for (const Step& step : steps) {
    step.use(std::string_view(step.chunk).substr(step.piece.offset_in_chunk, step.piece.size));
  }
}

}  // namespace dsec

#include "layerstore/content_reader.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/thread_pool.h"
#include "layerstore/chunk_codec.h"
#include "layerstore/keys.h"

namespace dsec {
namespace {

using Step = ContentReader::Step;

// These bound the memory: two batches load while the steps of a third run.
constexpr uint64_t kBatchBytes = 16 * kMiB;
constexpr size_t kBatchSteps = 8192;
constexpr size_t kBatchesAhead = 2;

// Reading over a gap this small costs less than another request.
constexpr uint64_t kLargestGap = 64 * kKiB;
constexpr uint64_t kLargestRequest = 2 * kMiB;
// For each batch, and for each of its layers.
constexpr size_t kLayersAtOnce = 4;
constexpr size_t kRequestsAtOnce = 4;

struct Request {
  uint32_t pack = 0;
  ByteRange range;
  std::vector<Step*> steps;
};

std::vector<Request> PlanRequests(std::vector<Step*> steps, const Locations& locations) {
  std::ranges::sort(steps, {}, [&](const Step* step) {
    const ChunkLocation& location = locations.chunks[step->piece.chunk_index];
    return std::pair(location.pack, location.offset);
  });
  std::vector<Request> requests;
  for (Step* step : steps) {
    const auto [pack, offset, size] = locations.chunks[step->piece.chunk_index];
    const uint64_t end = uint64_t{offset} + size;
    const auto can_join = [pack, offset, end](const Request& last) {
      return last.pack == pack && offset <= last.range.offset + last.range.size + kLargestGap &&
             end - last.range.offset <= kLargestRequest;
    };
    if (requests.empty() || !can_join(requests.back())) requests.push_back({pack, {offset, size}});
    Request& request = requests.back();
    request.range.size = std::max(request.range.size, end - request.range.offset);
    request.steps.push_back(step);
  }
  return requests;
}

// Keeps the good chunks, and then throws if any was bad.
void Fetch(ObjectStore& store, ReadOptions options, const Locations& locations,
           const Request& request) {
  const std::string key = keys::Pack(locations.packs[request.pack]);
  options.range = request.range;
  // The locations may be older than a repacking, so this is damage, which gets another try.
  const std::optional<std::string> bytes = store.GetIfExists(key, options);
  if (!bytes) Fail(ErrorKind::kDamaged, "{} is missing", key);
  bool damaged = false;
  for (Step* step : request.steps) {
    const ChunkLocation& location = locations.chunks[step->piece.chunk_index];
    const std::string_view stored = std::string_view(*bytes).substr(
        location.offset - request.range.offset, location.stored_size);
    std::string plain(step->piece.chunk.size, '\0');
    if (ExpandAndVerifyChunk(stored, step->piece.chunk.digest, plain)) {
      step->chunk = std::move(plain);
    } else {
      damaged = true;
    }
  }
  if (damaged) Fail(ErrorKind::kDamaged, "a chunk in {} does not match its digest", key);
}

// Each store gives what it can, so two that are damaged in different places are enough.
void FetchFromLayer(const StoredLayer& layer, std::vector<Step*> steps) {
  const auto attempt = [&](ObjectStore& store, const ReadOptions& options) {
    std::erase_if(steps, [](const Step* step) { return !step->chunk.empty(); });
    const auto locations = layer.LocationsIn(store, options.revalidate);
    const std::vector<Request> requests = PlanRequests(steps, *locations);
    std::vector<std::exception_ptr> damage(requests.size());
    ParallelFor(requests.size(), kRequestsAtOnce, [&](size_t i) {
      try {
        Fetch(store, options, *locations, requests[i]);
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
  ParallelFor(by_layer.size(), kLayersAtOnce, [&](size_t i) {
    auto& [layer, own] = *std::next(by_layer.begin(), static_cast<ptrdiff_t>(i));
    FetchFromLayer(*layer, std::move(own));
  });
  return steps;
}

}  // namespace

void ContentReader::Read(const StoredLayer& layer, const FilePiece& piece, ByteSink use) {
  Add({&layer, piece, std::move(use)});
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
  if (gathered_bytes_ < kBatchBytes && gathered_.size() < kBatchSteps) return;
  StartBatch();
  if (batches_.size() > kBatchesAhead) RunOldestBatch();
}

void ContentReader::StartBatch() {
  batches_.push_back(std::async(std::launch::async, FetchBatch, std::exchange(gathered_, {})));
  gathered_bytes_ = 0;
}

void ContentReader::RunOldestBatch() {
  const std::vector<Step> steps = batches_.front().get();
  batches_.pop_front();
  for (const Step& step : steps) {
    step.use(std::string_view(step.chunk).substr(step.piece.offset_in_chunk, step.piece.size));
  }
}

}  // namespace dsec

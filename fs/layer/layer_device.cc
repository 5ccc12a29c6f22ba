#include "fs/layer/layer_device.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/process.h"
#include "fs/client/layer_devices.h"
#include "fs/log/log.h"

namespace dsec {
namespace {

// These sizes are in decompressed bytes.
constexpr uint64_t kSmallestReadAhead = 4 * kMiB;
constexpr uint64_t kLargestReadAhead = 32 * kMiB;
// With more read-ahead tasks than this in the queue, a new one would finish after its reader.
constexpr int kMaxHelperTasks = 8;

// Returns zeros on pages that are resident. If the kernel has to fault a page in for a reply just
// as the worker is killed, it fails the read, and the next worker cannot answer it.
const char* Zeros() {
  static const char* const zeros = [] {
    char* bytes = new char[LayerDevice::kLargestRead];
    explicit_bzero(bytes, LayerDevice::kLargestRead);
    mlock(bytes, LayerDevice::kLargestRead);
    return bytes;
  }();
  return zeros;
}

// Returns the part of the metadata that lies in a range of the flat form. The result is a copy,
// which also makes its pages resident (see Zeros()).
std::string FlatMetadata(std::string_view metadata, uint64_t begin, uint64_t end) {
  if (begin >= metadata.size()) return {};
  std::string part(metadata.substr(begin, end - begin));
  // Clear the count of extra devices, so that EROFS reads file data from the same device as the
  // metadata.
  constexpr uint64_t kField = erofs::kSuperblockOffset + offsetof(erofs::Superblock, extra_devices);
  for (uint64_t at = kField; at < kField + sizeof(erofs::Superblock::extra_devices); ++at) {
    if (at >= begin && at - begin < part.size()) part[at - begin] = 0;
  }
  return part;
}

}  // namespace

struct LayerDevice::PendingRead {
  uint64_t begin = 0;
  uint64_t end = 0;
  Reply reply;
  pid_t asker = 0;
  std::optional<Clock::time_point> waiting_since;
  std::vector<IndexedChunk> chunks;
  std::vector<ChunkPtr> contents;  // Parallel to `chunks`. Each element is set by only one thread.

  void NoteWaiting(ReadCounters& counters, Layer& layer) {
    if (waiting_since) return;
    waiting_since = Clock::now();
    ++counters.waiting;
    layer.waits().Begin(std::chrono::system_clock::now());
  }
};

LayerDevice::LayerDevice(std::shared_ptr<Layer> layer, Form form, ThreadPool& helpers,
                         ReadCounters& counters)
    : layer_(std::move(layer)), form_(form), helpers_(helpers), counters_(counters) {}

uint64_t LayerDevice::size() const {
  const uint64_t end = layer_->manifest().device_size;
  return form_ == Form::kFlat ? std::bit_ceil(std::max(end, kLeastLayerDeviceBytes)) : end;
}

void LayerDevice::Read(uint64_t offset, uint32_t size, Reply reply, pid_t asker) {
  const auto read =
      std::make_shared<PendingRead>(PendingRead{offset, offset + size, std::move(reply), asker});
  if (layer_->loaded()) return Continue(read);
  // The layer is not loaded yet after a restart. Loading may wait for a store, so it must not block
  // this thread, which serves every layer.
  layer_->context().background.Run([self = shared_from_this(), read] { self->Continue(read); });
}

void LayerDevice::Continue(const ReadPtr& read) {
  try {
    layer_->Load();
    read->end = std::max(read->begin, std::min(read->end, size()));
    auto chunks = layer_->index().Find(read->begin, read->end);
    if (!chunks) {
      read->NoteWaiting(counters_, *layer_);
      layer_->index().Load({{read->begin, read->end - read->begin}}, layer_->RoundTripBytes() / 2,
                           [self = shared_from_this(), read](const Error* error) {
                             error != nullptr ? self->Finish(*read, error) : self->Continue(read);
                           });
      return;
    }
    read->chunks = std::move(*chunks);
  } catch (const Error& error) {
    Finish(*read, &error);
    return;
  }

  std::vector<size_t> missing;
  for (const IndexedChunk& chunk : read->chunks) {
    read->contents.push_back(layer_->context().cache.Find(chunk.digest, chunk.size));
    if (!read->contents.back()) missing.push_back(read->contents.size() - 1);
  }
  // If the chunk is already being fetched, a guess or the profile has predicted it, and nothing
  // more needs to be fetched around it.
  const auto placement = missing.empty() ? nullptr : layer_->source().placement();
  const bool is_miss =
      !missing.empty() &&
      !(placement && placement->fetcher->IsPending(read->chunks[missing.back()].digest));
  Prefetcher* const prefetcher = layer_->prefetcher();
  const bool is_surprise = prefetcher == nullptr ||
                           prefetcher->OnRead(read->chunks, is_miss) == Prefetcher::Read::kSurprise;
  if (missing.empty()) {
    Finish(*read, nullptr);
  } else {
    read->NoteWaiting(counters_, *layer_);
    const auto countdown = std::make_shared<CompletionCounter>(
        missing.size(),
        [self = shared_from_this(), read](const Error* error) { self->Finish(*read, error); });
    std::vector<ChunkSource::Need> needs;
    needs.reserve(missing.size());
    for (const size_t i : missing) {
      needs.push_back(read->chunks[i].Need(
          Urgency::kDemand, [read, i, countdown](const ChunkPtr& chunk, const Error* error) {
            read->contents[i] = chunk;
            countdown->Report(error);
          }));
    }
    layer_->source().Get(std::move(needs));
    // A page fault in a guest already reads the surrounding pages, so a VM's misses are weaker
    // evidence of what it needs.
    if (is_surprise && is_miss)
      layer_->predictor().OnMiss(read->chunks[missing.back()],
                                 layer_->RoundTripBytes() / (form_ == Form::kFlat ? 3 : 1));
  }
  if (is_surprise) BestEffort([&] { ReadAhead(read->begin, read->end); });
}

void LayerDevice::Finish(PendingRead& read, const Error* error) {
  ++counters_.reads;
  std::optional<uint64_t> waited;
  if (read.waiting_since) {
    ++counters_.waits;
    --counters_.waiting;
    layer_->waits().End(std::chrono::system_clock::now());
    waited = static_cast<uint64_t>(SecondsSince(*read.waiting_since) * 1e6);
    counters_.wait_microseconds += *waited;
  }
  if (waited || error != nullptr) layer_->source().CountRead(waited, error != nullptr);
  if (error != nullptr) {
    ++counters_.errors;
    Log(Severity::kError, "read_failed",
        {{"layer", layer_->name().ToString()}, {"error", error->what()}});
    layer_->context().failed_reads.Note(
        layer_->name(), *error, read.asker,
        [reply = std::move(read.reply), error = *error] { reply({}, &error); });
    return;
  }

  std::vector<std::string_view> pieces;
  std::string metadata;
  if (form_ == Form::kFlat)
    metadata = FlatMetadata(layer_->files().metadata(), read.begin, read.end);
  if (!metadata.empty()) pieces.emplace_back(metadata);
  uint64_t position = read.begin + metadata.size();
  std::unique_lock lock(mutex_);
  touched_.resize(layer_->manifest().chunk_count);
  for (size_t i = 0; i < read.chunks.size(); ++i) {
    const IndexedChunk& chunk = read.chunks[i];
    if (position < chunk.offset) pieces.emplace_back(Zeros(), chunk.offset - position);
    position = std::max(position, chunk.offset);
    pieces.push_back(read.contents[i]->bytes.substr(position - chunk.offset, read.end - position));
    position += pieces.back().size();
    layer_->context().cache.NoteServed(chunk.digest, static_cast<uint32_t>(pieces.back().size()));
    if (touched_[chunk.index]) continue;
    touched_[chunk.index] = true;
    counters_.touched_bytes += read.contents[i]->stored_size;
    if (recording_) recording_->push_back(chunk);
  }
  lock.unlock();
  if (position < read.end) pieces.emplace_back(Zeros(), read.end - position);
  read.reply(pieces, nullptr);
}

void LayerDevice::StartRecording() {
  const std::scoped_lock lock(mutex_);
  recording_.emplace();
}

std::vector<IndexedChunk> LayerDevice::Recording() {
  const std::scoped_lock lock(mutex_);
  return recording_.value_or(std::vector<IndexedChunk>());
}

void LayerDevice::ReadAhead(uint64_t begin, uint64_t end) {
  const auto range = streams_.OnRead(
      begin, end, std::clamp(4 * layer_->RoundTripBytes(), kSmallestReadAhead, kLargestReadAhead));
  if (!range || helper_tasks_ >= kMaxHelperTasks) return;
  // Use two helpers. The reader and the thread that answers it run in turn, so each leaves a core
  // idle part of the time.
  const uint64_t half = range->size / 2;
  for (const ByteRange part :
       {ByteRange{range->offset, half}, {range->offset + half, range->size - half}}) {
    ++helper_tasks_;
    helpers_.Run([self = shared_from_this(), part] {
      BestEffort([&] { self->DecompressOrFetch(part); });
      --self->helper_tasks_;
    });
  }
}

void LayerDevice::DecompressOrFetch(const ByteRange& range) {
  NodeCache& cache = layer_->context().cache;
  const std::vector<IndexedChunk> chunks =
      layer_->index().FindKnown(range.offset, range.offset + range.size);
  std::vector<ChunkSource::Need> needs;
  // Work backwards, towards the reader. Going forwards, this thread and the reader would decompress
  // the same chunks at the same time.
  for (auto chunk = chunks.rbegin(); chunk != chunks.rend(); ++chunk) {
    if (!WasRead(*chunk) && !cache.Find(chunk->digest, chunk->size)) {
      needs.push_back(chunk->Need(Urgency::kReadAhead));
    }
  }
  layer_->source().Get(std::move(needs));
}

bool LayerDevice::WasRead(const IndexedChunk& chunk) {
  const std::scoped_lock lock(mutex_);
  return chunk.index < touched_.size() && touched_[chunk.index];
}

}  // namespace dsec

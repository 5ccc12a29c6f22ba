#include "fs/layer/layer.h"

#include <algorithm>

namespace dsec {

Layer::Layer(const ReadContext& context, LayerRef name, Path directory)
    : context_(context),
      name_(std::move(name)),
      directory_(std::move(directory)),
      source_(std::make_shared<ChunkSource>(context, name_)) {}

Layer::~Layer() {
  BestEffort([this] { source_->CancelSpeculation(); });
}

void Layer::Load() {
  if (loaded_) return;
  const Clock::time_point asked = Clock::now();
  const std::scoped_lock lock(load_mutex_);
  if (loaded_) return;
  // Callers that were waiting while a load failed get the same error, so that they do not each wait
  // for the store in turn. A caller that has added other stores or credentials tries again.
  const std::vector<ChunkFetcher*> stores = source_->fetchers();
  if (load_error_ && asked < load_failed_ && std::ranges::is_permutation(stores, failed_stores_))
    throw Error(*load_error_);
  try {
    files_ = std::make_shared<LayerFiles>(directory_, name_, source_->stores(), [&] {
      if (prefetcher_) prefetcher_->OnDownload();
      source_->LoadPlacement();
    });
  } catch (const Error& error) {
    load_error_ = error;
    load_failed_ = Clock::now();
    failed_stores_ = stores;
    throw;
  }
  index_ = std::make_shared<ChunkIndex>(
      std::shared_ptr<const Manifest>(files_, &files_->manifest()), source_, context_.cache);
  loaded_ = true;
}

Loop Layer::TakeMetadataLoop() {
  const std::scoped_lock lock(load_mutex_);
  return files_->TakeLoop();
}

std::vector<IndexedChunk> Layer::AwaitChunksIn(const std::vector<ByteRange>& ranges,
                                               const std::function<void()>& meanwhile) const {
  Await([&](Completion done) {
    index_->Load(ranges, 0, std::move(done));
    if (meanwhile) meanwhile();
  });
  std::vector<IndexedChunk> chunks;
  for (const ByteRange& range : ranges) {
    const std::vector<IndexedChunk> more =
        index_->FindKnown(range.offset, range.offset + range.size);
    chunks.insert(chunks.end(), more.begin(), more.end());
  }
  return chunks;
}

void Layer::AwaitContent(std::span<const IndexedChunk> chunks, Urgency urgency,
                         const std::function<void(size_t, const ChunkPtr&)>& visit) const {
  Await([&](Completion done) {
    const auto countdown = std::make_shared<CompletionCounter>(chunks.size() + 1, std::move(done));
    std::vector<ChunkSource::Need> needs;
    for (size_t i = 0; i < chunks.size(); ++i) {
      ChunkCallback arrived = [&visit, i, countdown](const ChunkPtr& chunk, const Error* error) {
        if (chunk) visit(i, chunk);
        countdown->Report(error);
      };
      if (const ChunkPtr chunk = context_.cache.Find(chunks[i].digest, chunks[i].size)) {
        arrived(chunk, nullptr);
      } else {
        needs.push_back(chunks[i].Need(urgency, std::move(arrived)));
      }
    }
    source_->Get(std::move(needs));
    countdown->Report(nullptr);
  });
}

uint64_t Layer::RoundTripBytes() const {
  constexpr double kLargestExpansion = 4;
  // What a miss costs beyond the store's latency, in switches between threads on a busy node.
  constexpr double kSecondsOfMiss = 0.0015;
  const auto placement = source_->placement();
  if (!placement || placement->stored_bytes == 0) return 0;
  const double expansion =
      static_cast<double>(manifest().unpacked_bytes) / static_cast<double>(placement->stored_bytes);
  const MeteredStore::Link link = placement->fetcher->store()->link();
  return static_cast<uint64_t>((link.latency + kSecondsOfMiss) * link.bandwidth *
                               std::min(expansion, kLargestExpansion));
}

std::string Layer::AwaitBytes(const ByteRange& range) const {
  const std::vector<IndexedChunk> chunks = AwaitChunksIn({range});
  std::string bytes(range.size, '\0');
  AwaitContent(chunks, Urgency::kDemand, [&](size_t i, const ChunkPtr& chunk) {
    const uint64_t from = std::max(range.offset, chunks[i].offset);
    chunk->bytes.copy(&bytes[from - range.offset], range.offset + range.size - from,
                      from - chunks[i].offset);
  });
  return bytes;
}

void Layer::FetchAhead(const std::vector<ByteRange>& ranges, Urgency urgency) const {
  if (ranges.empty()) return;
  index_->Load(ranges, 0,
               [self = shared_from_this(), ranges, urgency](const Error* /*only_a_guess*/) {
                 BestEffort([&] {
                   std::vector<ChunkSource::Need> needs;
                   for (const ByteRange& range : ranges) {
                     for (const IndexedChunk& chunk :
                          self->index_->FindKnown(range.offset, range.offset + range.size))
                       needs.push_back(chunk.Need(urgency));
                   }
                   self->source_->Get(std::move(needs));
                 });
               });
}

}  // namespace dsec

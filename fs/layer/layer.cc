#include "fs/layer/layer.h"

#include <algorithm>

#include "fs/layer/profile_player.h"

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
      if (player_) player_->StartLoading();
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

void Layer::AwaitContent(std::span<const IndexedChunk> chunks,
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
        needs.push_back(chunks[i].Need(Urgency::kPrefetch, std::move(arrived)));
      }
    }
    source_->Get(std::move(needs));
    countdown->Report(nullptr);
  });
}

}  // namespace dsec

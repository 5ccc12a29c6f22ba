// The daemon's state for one layer: its metadata, its chunk index and its chunk source.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "fs/fetch/chunk_index.h"
#include "fs/fetch/chunk_source.h"
#include "fs/fetch/wait_history.h"
#include "fs/layer/layer_files.h"
#include "fs/layer/prefetcher.h"
#include "fs/layer/read_predictor.h"
#include "layerstore/format/merge.h"

namespace dsec {

// All mounts of a layer share one Layer. Safe for concurrent use.
class Layer : public std::enable_shared_from_this<Layer> {
 public:
  // Does no I/O. `name` must have a digest. `directory` is where the LayerFiles are kept.
  Layer(const ReadContext& context, LayerRef name, Path directory);
  ~Layer();

  // Makes the layer use profiles. Call it before the layer is shared.
  void set_prefetcher(std::unique_ptr<Prefetcher> prefetcher) {
    prefetcher_ = std::move(prefetcher);
  }
  // Null if the layer does not use profiles.
  Prefetcher* prefetcher() const { return prefetcher_.get(); }
  ReadPredictor& predictor() { return predictor_; }

  const LayerRef& name() const { return name_; }
  const ReadContext& context() const { return context_; }
  // Where the node keeps the profile that it last saw.
  Path profile_path() const { return directory_ / (name_.digest()->Hex() + ".profile"); }
  ChunkSource& source() const { return *source_; }
  WaitHistory& waits() { return waits_; }

  // Loads what files(), manifest() and index() return, in at most one round trip. After a success,
  // further calls return at once.
  void Load();
  bool loaded() const { return loaded_; }

  const LayerFiles& files() const { return *files_; }
  const Manifest& manifest() const { return files_->manifest(); }
  ChunkIndex& index() const { return *index_; }
  // See LayerFiles::TakeLoop().
  Loop TakeMetadataLoop();

  // Returns the chunks in `ranges` of the device, in the order given. Blocks until the pages of the
  // chunk list have arrived, and runs `meanwhile` after requesting them.
  std::vector<IndexedChunk> AwaitChunksIn(const std::vector<ByteRange>& ranges,
                                          const std::function<void()>& meanwhile = nullptr) const;
  // Blocks until the node has all of `chunks`, and passes each to `visit`, on any thread.
  void AwaitContent(std::span<const IndexedChunk> chunks, Urgency urgency,
                    const std::function<void(size_t position, const ChunkPtr&)>& visit) const;
  // How many decompressed bytes the store can deliver in the time that one miss costs.
  uint64_t RoundTripBytes() const;
  // Blocks until the node has that range of the device, and returns its bytes.
  std::string AwaitBytes(const ByteRange& range) const;
  // Starts to fetch those ranges of the device, and returns at once.
  void FetchAhead(const std::vector<ByteRange>& ranges, Urgency urgency) const;

 private:
  const ReadContext context_;
  const LayerRef name_;
  const Path directory_;
  const std::shared_ptr<ChunkSource> source_;
  std::unique_ptr<Prefetcher> prefetcher_;
  ReadPredictor predictor_{*this};
  WaitHistory waits_;

  std::mutex load_mutex_;  // Guards all below until loaded_ is set.
  std::optional<Error> load_error_;
  Clock::time_point load_failed_;
  std::vector<ChunkFetcher*> failed_stores_;
  std::shared_ptr<LayerFiles> files_;
  std::shared_ptr<ChunkIndex> index_;
  std::atomic<bool> loaded_ = false;
};

}  // namespace dsec

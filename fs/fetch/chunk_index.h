// Maps offsets on a layer's data device to chunks.
#pragma once

#include <memory>
#include <vector>

#include "fs/fetch/chunk_source.h"
#include "fs/fetch/completion_counter.h"

namespace dsec {

// A chunk, and its place in the chunk list.
struct IndexedChunk : Chunk {
  uint64_t index = 0;

  ChunkSource::Need Need(Urgency urgency, ChunkCallback done = nullptr) const {
    return {digest, size, false, index, urgency, std::move(done)};
  }
};

// A layer's chunk list, whose pages load when they are first needed. Safe for concurrent use.
class ChunkIndex : public std::enable_shared_from_this<ChunkIndex> {
 public:
  ChunkIndex(std::shared_ptr<const Manifest> manifest, std::shared_ptr<ChunkSource> source,
             NodeCache& cache);

  // Returns the chunks that overlap [begin, end) of the device, or nothing if the node lacks one of
  // the pages that list them.
  std::optional<std::vector<IndexedChunk>> Find(uint64_t begin, uint64_t end);
  // Like Find(), but skips the pages that the node lacks. Read-ahead can work with a partial
  // result.
  std::vector<IndexedChunk> FindKnown(uint64_t begin, uint64_t end);

  // Fetches the pages that cover `ranges` of the device, and up to `extra` bytes of neighbouring
  // pages. Then calls `done`, with the error if there was one.
  void Load(const std::vector<ByteRange>& ranges, uint64_t extra, Completion done);

 private:
  using Page = std::shared_ptr<const std::vector<Chunk>>;

  Page PageIfHere(size_t number);
  Page Install(size_t number, const PlainChunk& bytes);
  bool Collect(uint64_t begin, uint64_t end, std::vector<IndexedChunk>& chunks);

  const std::shared_ptr<const Manifest> manifest_;
  const std::shared_ptr<ChunkSource> source_;
  NodeCache& cache_;

  std::mutex mutex_;  // Guards pages_.
  std::vector<Page> pages_;
};

}  // namespace dsec

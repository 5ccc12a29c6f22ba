// Turns the bytes of files into chunks in the store.
#pragma once

#include <deque>
#include <memory>
#include <string_view>

#include "base/thread_pool.h"
#include "builder/tree/file_content.h"
#include "layerstore/dedup/deduplicator.h"
#include "layerstore/dedup/scatter_limit.h"
#include "layerstore/publish/pack_writer.h"

namespace dsec {

// The caller's thread cuts the chunks, and worker threads hash and compress them. Chunks reach the
// packs in the order in which they were written, so the number of threads changes no digest.
class ContentWriter {
 public:
  ContentWriter(Deduplicator& deduplicator, PackWriter& packs, unsigned threads);
  ~ContentWriter();

  // Starts a file, and clears `content`. `content` must not move, and is complete after Finish().
  void BeginFile(FileContent& content);
  void Write(std::string_view bytes);
  // Equivalent to writing `count` zeros, but takes constant time for a large count.
  void WriteZeros(uint64_t count);
  void EndFile();

  // Returns when every chunk is durable.
  void Finish();

  uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct Batch;

  void EndWindow();
  // Cuts chunks from the open batch for as long as more than `keep` uncut bytes are left.
  void Cut(size_t keep);
  void SubmitBatch();
  void Process(Batch& batch) const;
  void CheckShared(Batch& batch) const;
  void BeginStretch();
  std::unique_ptr<Batch> CommitOldestBatch();

  Deduplicator& deduplicator_;
  PackWriter& packs_;
  const size_t max_batches_;

  FileContent* file_ = nullptr;
  size_t uncut_ = 0;   // The bytes at the end of the open batch that are in no chunk yet.
  size_t window_ = 0;  // How many of the uncut bytes may still turn out to be a hole.
  uint64_t bytes_read_ = 0;

  ScatterLimit scatter_;
  size_t left_in_stretch_ = 0;  // Counted in batches.

  std::unique_ptr<Batch> open_;
  std::deque<std::unique_ptr<Batch>> submitted_;
  ThreadPool pool_;  // Declared last, so that its threads stop before the batches are destroyed.
};

}  // namespace dsec

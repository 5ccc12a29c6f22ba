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

// Turns files' bytes into stored chunks. The caller's thread cuts them, others hash and compress
// them, and they reach the packs in the order given, so the thread count changes no digest.
class ContentWriter {
 public:
  ContentWriter(Deduplicator& known, PackWriter& packs, unsigned threads);
  ~ContentWriter();

  // Replaces `content`, which must stay where it is, and is complete after Finish().
  void BeginFile(FileContent& content);
  void Write(std::string_view bytes);
  // As writing that many zeros, but takes no time for a large count.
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

  Deduplicator& known_;
  PackWriter& packs_;
  const size_t max_batches_;

  FileContent* file_ = nullptr;
  size_t uncut_ = 0;   // The bytes at the end of the open batch that are in no chunk yet.
  size_t window_ = 0;  // Those of them that may still turn out to be a hole.
  uint64_t bytes_read_ = 0;

  ScatterLimit scatter_;
  size_t left_in_stretch_ = 0;  // Batches.

  std::unique_ptr<Batch> open_;
  std::deque<std::unique_ptr<Batch>> submitted_;
  ThreadPool pool_;  // Last, so that it stops before the batches go.
};

}  // namespace dsec

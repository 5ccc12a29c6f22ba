// Reads file content directly from stores, without a mount or the daemon.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "layerstore/read/stored_layer.h"

namespace dsec {

// For one thread that knows in advance what it will read. Each call queues a step, which is a
// callback. The steps run in order on the caller's thread, during later calls. In the background,
// the reader fetches their chunks in few requests and verifies each against its digest.
//
// The destructor drops the steps that have not run. The layers must outlive the reader.
class ContentReader {
 public:
  void Read(const StoredLayer& layer, const FilePiece& piece, ByteSink use);
  // Reads a whole chunk in its stored form, for copying to another pack.
  void ReadStored(const StoredLayer& layer, size_t chunk_index, ByteSink use);
  void Then(std::function<void()> action);
  // Runs all remaining steps.
  void Finish();

  struct Step {
    const StoredLayer* layer = nullptr;  // Null if the step reads nothing.
    FilePiece piece;
    ByteSink use;
    bool as_stored = false;
    std::string chunk;  // Empty until the chunk has been fetched and verified.
  };

 private:
  void Add(Step step);
  void StartBatch();
  void RunOldestBatch();

  std::vector<Step> gathered_;
  uint64_t gathered_bytes_ = 0;
  uint64_t started_bytes_ = 0;
  std::deque<std::future<std::vector<Step>>> batches_;
};

}  // namespace dsec

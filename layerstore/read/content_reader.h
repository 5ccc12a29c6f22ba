#pragma once

#include <deque>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "layerstore/read/stored_layer.h"

namespace dsec {

// Reads files' bytes straight from the stores, for one thread that knows what it will want. It
// queues steps, and runs them on that thread in the order given, during a later call. Meanwhile it
// fetches their chunks in few requests, and checks each against its digest. Destroying it drops the
// steps that have not run. The layers must outlive it.
class ContentReader {
 public:
  void Read(const StoredLayer& layer, const FilePiece& piece, ByteSink use);
  // A whole chunk as it is stored, for copying to another pack.
  void ReadStored(const StoredLayer& layer, size_t chunk_index, ByteSink use);
  void Then(std::function<void()> action);
  // Runs every step.
  void Finish();

  struct Step {
    const StoredLayer* layer = nullptr;  // None if it needs no bytes.
    FilePiece piece;
    ByteSink use;
    bool as_stored = false;
    std::string chunk;  // Empty until it has been fetched and checked.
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

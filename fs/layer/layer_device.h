// Answers reads of a layer's data, and decides what to read ahead.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "fs/layer/layer.h"
#include "fs/readahead/read_ahead.h"

namespace dsec {

// Totals for all devices of a node.
struct ReadCounters {
  std::atomic<uint64_t> reads = 0;
  std::atomic<uint64_t> waits = 0;    // Reads that waited for a store.
  std::atomic<uint64_t> waiting = 0;  // Reads that are waiting now.
  std::atomic<uint64_t> wait_microseconds = 0;
  std::atomic<uint64_t> errors = 0;
  // The total stored size of the distinct chunks that each device has served.
  std::atomic<uint64_t> touched_bytes = 0;
};

// The device from which EROFS reads a layer's file data. Chunks are fetched when they are read.
// Safe for concurrent use.
class LayerDevice : public std::enable_shared_from_this<LayerDevice> {
 public:
  static constexpr uint32_t kLargestRead = 1 << 20;

  // Receives either all of the bytes or an error. The pieces are valid only during the call.
  using Reply = std::function<void(std::span<const std::string_view> pieces, const Error* error)>;

  enum class Form {
    kData,  // Only the file data. EROFS reads the metadata from a separate device.
    kFlat,  // A whole image for a VM: the metadata, the data, and zeros up to a power of two.
  };

  // `helpers` decompress chunks ahead of a reader. `helpers` and `counters` must outlive the
  // device.
  LayerDevice(std::shared_ptr<Layer> layer, Form form, ThreadPool& helpers, ReadCounters& counters);

  Layer& layer() const { return *layer_; }
  Form form() const { return form_; }
  // The layer must be loaded.
  uint64_t size() const;

  // Calls `reply` once: on this thread if the node has the data, and otherwise later on another
  // thread. The reply is short only at the end of the device. `size` must not exceed kLargestRead.
  // `asker` is the id of the reading thread, if known.
  void Read(uint64_t offset, uint32_t size, Reply reply, pid_t asker = 0);

  // Starts recording the order in which chunks are first read.
  void StartRecording();
  std::vector<IndexedChunk> Recording();

 private:
  struct PendingRead;
  using ReadPtr = std::shared_ptr<PendingRead>;

  void Continue(const ReadPtr& read);
  void Finish(PendingRead& read, const Error* error);
  void ReadAhead(uint64_t begin, uint64_t end);
  void DecompressOrFetch(const ByteRange& range);
  bool WasRead(const IndexedChunk& chunk);

  const std::shared_ptr<Layer> layer_;
  const Form form_;
  ThreadPool& helpers_;
  ReadCounters& counters_;
  StreamDetector streams_;
  std::atomic<int> helper_tasks_ = 0;

  std::mutex mutex_;           // Guards touched_ and recording_.
  std::vector<bool> touched_;  // For each chunk, whether it has been read.
  std::optional<std::vector<IndexedChunk>> recording_;
};

}  // namespace dsec

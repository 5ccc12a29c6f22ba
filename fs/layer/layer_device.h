#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "fs/layer/layer.h"
#include "fs/readahead/read_ahead.h"
#include "fs/readahead/read_around.h"

namespace dsec {

// Totals for all devices of a node.
struct ReadCounters {
  std::atomic<uint64_t> reads = 0;
  std::atomic<uint64_t> waits = 0;    // Reads that waited for a store.
  std::atomic<uint64_t> waiting = 0;  // Those that are waiting now.
  std::atomic<uint64_t> wait_microseconds = 0;
  std::atomic<uint64_t> errors = 0;
  std::atomic<uint64_t> touched_bytes = 0;  // The stored size of each chunk that a device served.
};

// A layer's data device, filled as it is read. Safe for concurrent use.
class LayerDevice : public std::enable_shared_from_this<LayerDevice> {
 public:
  static constexpr uint32_t kLargestRead = 1 << 20;

  // Gets all of the bytes, in pieces that live for the call, or none and the reason.
  using Reply = std::function<void(std::span<const std::string_view> pieces, const Error* error)>;

  enum class Form {
    kData,  // The second of EROFS's two devices.
    kFlat,  // A whole image for a VM: the metadata, the data, and zeros up to a power of two.
  };

  // `helpers` expand chunks ahead of a reader. They and `counters` must outlive the device.
  LayerDevice(std::shared_ptr<Layer> layer, Form form, ThreadPool& helpers, ReadCounters& counters);

  Layer& layer() const { return *layer_; }
  Form form() const { return form_; }
  // The layer must be loaded.
  uint64_t size() const;

  // Replies once, on this thread if the node has the data and later on another if not. Short only
  // at the device's end. `size` is kLargestRead at most. `asker` is the thread that needs it, if
  // known.
  void Read(uint64_t offset, uint32_t size, Reply reply, pid_t asker = 0);

  // From now on, keeps the order in which chunks are first read.
  void StartRecording();
  std::vector<IndexedChunk> Recording();

 private:
  struct PendingRead;
  using ReadPtr = std::shared_ptr<PendingRead>;

  void Continue(const ReadPtr& read);
  void Finish(PendingRead& read, const Error* error);
  void GuessAround(const IndexedChunk& missed);
  bool MayGuess() const;
  void ReadAhead(uint64_t begin, uint64_t end);
  void GetReady(const ByteRange& range);
  bool WasRead(const IndexedChunk& chunk);
  // How many plain bytes the store could send in one round trip.
  uint64_t RoundTripBytes() const;

  const std::shared_ptr<Layer> layer_;
  const Form form_;
  ThreadPool& helpers_;
  ReadCounters& counters_;
  StreamDetector streams_;
  ReadAround around_;
  std::atomic<int> helping_ = 0;

  std::mutex mutex_;           // Guards the two below.
  std::vector<bool> touched_;  // By chunk.
  std::optional<std::vector<IndexedChunk>> recording_;
};

}  // namespace dsec

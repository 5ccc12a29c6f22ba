// USRBIO, the native read interface of 3FS, which passes data through shared memory instead of
// through FUSE.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <atomic>
#include "base/fd.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// Whether `path`, or the nearest directory above it that exists, lies on a 3FS mount.
bool IsOn3fs(const Path& path);

// Reads through one ring that all threads share, so that their reads reach 3FS in batches. Safe for
// concurrent use.
class UsrbioReader {
 public:
  // Loads the 3FS library, and creates a ring on the mount that contains `directory`.
  explicit UsrbioReader(const Path& directory);
  ~UsrbioReader();

  // Works like ObjectStore::Read() with a range. Returns false without reading anything if 3FS
  // rejects the file, for example because it is on another filesystem.
  bool Read(const Fd& file, const std::string& key, const ReadOptions& options,
            const ByteSink& sink);

  // Whether a read has found that the 3FS client no longer knows the ring, as after its restart.
  // This reader is then of no more use.
  bool is_forgotten() const { return is_forgotten_; }

 private:
  class Ring;
  class File;

  // A part of the shared buffer, and the read that fills it.
  struct Slot {
    char* bytes = nullptr;
    std::shared_ptr<File> file;
    ByteRange range;
    std::optional<int64_t> result;  // Bytes read, or -errno.
    // A read cannot be cancelled. If its caller has given up, the slot stays in use until the
    // result arrives.
    bool abandoned = false;
  };

  void PrepareQueued(const std::stop_token& stop);
  void CollectResults(const std::stop_token& stop);
  void AbandonRing();
  void ThrowIfForgotten(const std::string& key);
  // Complete() and Release() require mutex_.
  void Complete(Slot& slot, int64_t result);
  void Release(Slot& slot);

  std::unique_ptr<Ring> ring_;
  std::atomic<bool> is_forgotten_ = false;

  std::mutex mutex_;  // Guards slots_, free_, queued_ and in_ring_.
  std::condition_variable_any changed_;
  std::vector<Slot> slots_;
  std::vector<Slot*> free_;
  std::deque<Slot*> queued_;
  size_t in_ring_ = 0;

  // 3FS allows only one thread to prepare reads on a ring, and only one to collect results.
  std::jthread preparer_;
  std::jthread collector_;
};

}  // namespace dsec

// 3FS's native read path, which passes data through shared memory instead of through FUSE.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "layerstore/backends/object_store.h"

namespace dsec {

// Whether `path`, or the nearest directory above it that exists, lies on a 3FS mount.
bool IsOn3fs(const Path& path);

// One ring, which the reads of all threads share, so that they reach 3FS in batches. Safe for
// concurrent use.
class UsrbioReader {
 public:
  // Loads 3FS's library, and makes a ring on the mount that has `directory`.
  explicit UsrbioReader(const Path& directory);
  ~UsrbioReader();

  // As ObjectStore::Read(), for a range. Returns false, having read nothing, if 3FS will not take
  // the file, as when it lies on another filesystem.
  bool Read(const Fd& file, const std::string& key, const ReadOptions& options,
            const ByteSink& sink);

 private:
  class Ring;
  class File;

  // A part of the shared buffer, and the read that fills it.
  struct Slot {
    char* bytes = nullptr;
    std::shared_ptr<File> file;
    ByteRange range;
    std::optional<int64_t> result;  // Bytes read, or -errno.
    // Nothing cancels a read, so a slot whose reader has left is free only once it has a result.
    bool abandoned = false;
  };

  void PrepareQueued(const std::stop_token& stop);
  void CollectResults(const std::stop_token& stop);
  void AbandonRing();
  // These two need the lock.
  void Complete(Slot& slot, int64_t result);
  void Release(Slot& slot);

  std::unique_ptr<Ring> ring_;

  std::mutex mutex_;  // Guards the slots and the three below.
  std::condition_variable_any changed_;
  std::vector<Slot> slots_;
  std::vector<Slot*> free_;
  std::deque<Slot*> queued_;
  size_t in_ring_ = 0;

  // A ring allows one thread of each kind.
  std::jthread preparer_;
  std::jthread collector_;
};

}  // namespace dsec

#pragma once

#include <mutex>
#include <string>

#include "base/fd.h"

namespace dsec {

constexpr const char* kLostWrites =
    "the node's disk was full or failed, and has lost some of what the sandbox wrote";

// A filesystem of a fixed size for a container's writable layer: ext4 on a loop device on a sparse
// file. It needs no quota support from the host, and keeps the sandbox's ioctls off the host's own
// filesystem. Destroying it removes the file.
class Disk {
 public:
  // Takes over `image`, and mounts it. `loop` is the device that an earlier process put it on.
  explicit Disk(Path image, int loop = -1);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  const Path& image() const { return image_; }
  int loop() const { return loop_; }
  // Its top directory.
  int top() const { return mount_.get(); }

  // Another detached mount of it.
  Fd NewMount() const;
  // Makes the image whole, if nothing is writing. Once a write to it was lost, this always throws.
  void Sync() const;
  // Throws as Sync() does, but costs little while nothing has gone wrong.
  void CheckWrites() const;
  // Whether it lacks the few blocks and inodes that mounting an overlay on it takes.
  bool IsFull() const;
  // Removes what earlier overlays left beside the writable layer. None may be mounted.
  void RemoveWorkDirectories() const;
  // Empties it for another sandbox. Returns false if a new one would be cheaper.
  bool Wipe() const;

 private:
  const Path image_;
  int loop_;
  Fd mount_;
  bool came_marked_ = false;  // As having lost writes.
  // Only the first to sync hears of an error.
  mutable std::mutex syncing_;
};

}  // namespace dsec

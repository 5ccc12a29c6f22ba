// The disk that holds a container's writable layer.
#pragma once

#include <mutex>
#include <string>

#include "base/fd.h"

namespace dsec {

constexpr const char* kLostWrites =
    "the node's disk was full or failed, and has lost some of what the sandbox wrote";

// An ext4 filesystem of a fixed size, on a loop device backed by a sparse file. This needs no quota
// support from the host, and keeps the sandbox's ioctls away from the host's filesystem. Destroying
// the object removes the file.
class Disk {
 public:
  // Takes ownership of `image`, and mounts it. `loop` is the number of the loop device to which an
  // earlier process attached the image, if any.
  explicit Disk(Path image, int loop = -1);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  const Path& image() const { return image_; }
  int loop() const { return loop_; }
  // The filesystem's root directory.
  int top() const { return mount_.get(); }

  // Returns another detached mount of the filesystem.
  Fd NewMount() const;
  // Writes all data to the image, which is then consistent if nothing else is writing. Once a write
  // to the disk has been lost, every call throws.
  void Sync() const;
  // Throws as Sync() does, but is cheap as long as nothing has gone wrong.
  void CheckWrites() const;
  // Returns whether the disk lacks the few blocks and inodes that mounting an overlay needs.
  bool IsFull() const;
  // Removes what earlier overlays left beside the writable layer. No overlay may be mounted.
  void RemoveWorkDirectories() const;
  // Empties the disk for another sandbox. Returns false if making a new disk would be cheaper.
  bool Wipe() const;

 private:
  const Path image_;
  int loop_;
  Fd mount_;
  bool lost_writes_earlier_ = false;  // Whether the image was already marked as having lost writes.
  // Serializes Sync(), because the kernel reports an error only to the first caller.
  mutable std::mutex syncing_;
};

}  // namespace dsec

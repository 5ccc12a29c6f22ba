#pragma once

#include <memory>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "fs/device.h"

struct fuse_session;

namespace dsec {

// Shows each device as a read-only file, named by its inode number, in one FUSE filesystem that
// someone else has mounted. Safe for concurrent use.
class FuseServer {
 public:
  // `connection` is the open /dev/fuse. It is served until the process ends, so the object must
  // never be destroyed after Start().
  explicit FuseServer(int connection);

  // Takes over from whoever served before, if anyone did: replays `init`, the connection's first
  // request, and has the kernel send again all that was left unanswered.
  void Start(std::string init);

  // The kernel keeps using `inode`, so a successor must add the device under the same one.
  void Add(uint64_t inode, std::shared_ptr<Device> device);
  void Remove(uint64_t inode);
  std::shared_ptr<Device> Find(uint64_t inode) const;

 private:
  void Serve() const;

  const int connection_;
  fuse_session* session_ = nullptr;
  std::vector<std::thread> threads_;

  mutable std::shared_mutex mutex_;  // Guards devices_.
  std::unordered_map<uint64_t, std::shared_ptr<Device>> devices_;
};

}  // namespace dsec

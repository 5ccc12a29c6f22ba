#pragma once

#include <map>
#include <mutex>

#include "base/cleanup.h"
#include "fs/client/node_root.h"
#include "fs/client/protocol.h"
#include "fs/fuse/device_files.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// The node's mounts of layers, as EROFS or as a flat file, each shared by all who use it. They
// outlive this object: each is recorded for the next worker, and the holder owns the tmpfs that
// they are all under. Safe for concurrent use.
class MountTable {
 public:
  // Keeps one mount in place.
  struct Use {
    uint64_t id = 0;
    Path path;
    std::shared_ptr<LayerDevice> device;
    Cleanup release;
  };

  struct Request {
    LayerRef name;  // Pinned.
    std::vector<std::string> stores;
    std::string driver;
    // A mount of its own has a page cache of its own, so all of its reads reach its device.
    bool shared = true;
    bool flat() const { return driver == protocol::kFlatDriver; }
    static void Fields(auto& self, auto& visit) {
      visit(self.name, self.stores, self.driver, self.shared);
    }
  };

  // Takes over the recorded mounts.
  MountTable(NodeRoot root, LayerTable& layers, DeviceFiles& fuse);

  // The layer must be loaded. The mount stays for `linger` after this use ends.
  Use Acquire(const Request& request, const std::shared_ptr<Layer>& layer, Duration linger);
  // Throws if there is no such mount.
  Use Reacquire(uint64_t id, Duration linger);

  // Unmounts what nobody uses and has lingered long enough, or with `now`, however briefly.
  void ReleaseIdle(bool now = false);
  std::vector<protocol::Status::Layer> List() const;

 private:
  struct Entry {
    Request request;  // With the driver that was chosen.
    std::shared_ptr<LayerDevice> device;
    uint64_t users = 0;
    Clock::time_point keep_until;
  };

  std::shared_ptr<LayerDevice> NewDevice(const Request& request, std::shared_ptr<Layer> layer);
  Use UseOf(uint64_t id, Duration linger);
  void Unmount(uint64_t id);

  const NodeRoot root_;
  LayerTable& layers_;
  DeviceFiles& fuse_;

  mutable std::mutex mutex_;           // Guards entries_.
  std::map<uint64_t, Entry> entries_;  // By the device's inode number.
};

}  // namespace dsec

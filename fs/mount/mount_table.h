// Mounts each layer once, and shares that mount between all of its users.
#pragma once

#include <map>
#include <mutex>

#include <condition_variable>
#include <set>
#include "base/cleanup.h"
#include "fs/client/node_root.h"
#include "fs/client/protocol.h"
#include "fs/fuse/device_files.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// A layer is mounted either as EROFS or as a flat file. The mounts outlive this object: each is
// recorded for the next worker, and they are all under a tmpfs that the holder owns. Safe for
// concurrent use.
class MountTable {
 public:
  // The mount stays for as long as a Use of it exists.
  struct Use {
    uint64_t id = 0;
    Path path;
    std::shared_ptr<LayerDevice> device;
    bool inherited = false;  // Whether an earlier worker made the mount.
    Cleanup release;
    Cleanup end_job;  // For the caller to set. It runs just before the release.
  };

  struct Request {
    static constexpr ObjectType kType{"mr", "record of a mount"};

    LayerRef name;  // Must have a digest.
    std::vector<std::string> stores;
    std::string driver;
    // If false, the layer gets a private mount with its own page cache, so that every read reaches
    // the device.
    bool shared = true;
    bool flat() const { return driver == protocol::kFlatDriver; }
    static void Fields(auto& self, auto& visit) {
      visit(self.name, self.stores, self.driver, self.shared);
    }
  };

  // Takes over the mounts that earlier workers recorded.
  MountTable(NodeRoot root, LayerTable& layers, DeviceFiles& fuse);

  // The layer must be loaded. The mount stays for `linger` after this use ends.
  Use Acquire(const Request& request, const std::shared_ptr<Layer>& layer, Duration linger);
  // Throws if there is no such mount.
  Use Reacquire(uint64_t id, Duration linger);

  // Unmounts unused layers whose linger time has passed. With `now`, it unmounts all unused layers.
  void ReleaseIdle(bool now = false);
  std::vector<protocol::Status::Layer> List() const;

 private:
  struct Entry {
    Request request;  // Its `driver` is the one that was actually used.
    std::shared_ptr<LayerDevice> device;
    uint64_t users = 0;
    Clock::time_point keep_until;
    bool inherited = false;
  };

  std::shared_ptr<LayerDevice> NewDevice(const Request& request, std::shared_ptr<Layer> layer);
  Use UseOf(uint64_t id, Duration linger);
  // Requires mutex_. Returns the id of a mount that the request can share.
  std::optional<uint64_t> FindShared(const Request& request, const Layer& layer) const;
  // Returns the driver that was used. It runs without mutex_, so that layers mount in parallel.
  std::string Mount(uint64_t id, const Entry& entry);
  void Record(uint64_t id, const Request& request) const;
  void Unmount(uint64_t id);

  const NodeRoot root_;
  LayerTable& layers_;
  DeviceFiles& fuse_;

  mutable std::mutex mutex_;           // Guards all below.
  std::map<uint64_t, Entry> entries_;  // Keyed by the device's inode number.
  std::multimap<const Layer*, uint64_t> by_layer_;
  // The layers whose shared mount is being made. Other users of the layer wait for it.
  std::set<const Layer*> mounting_;
  std::condition_variable mounted_;
};

}  // namespace dsec

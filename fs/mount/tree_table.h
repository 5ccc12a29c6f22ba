// The node's mounts with driver=fuse.
#pragma once

#include <map>
#include <mutex>

#include "fs/client/protocol.h"
#include "fs/fuse/fuse_connection.h"
#include "fs/handover/held_descriptors.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// The holder keeps the mounts' FUSE connections, so they survive a restart of the worker. This
// object must live until the process ends. Safe for concurrent use.
class TreeTable {
 public:
  struct Record {
    static constexpr ObjectType kType{"tr", "record of a tree"};
    protocol::User user;
    std::vector<LayerRef> layers;  // With digests, bottom first.
    std::vector<std::string> stores;
    static void Fields(auto& self, auto& visit) { visit(self.user, self.layers, self.stores); }
  };

  // Takes over the mounts whose connections the holder keeps.
  TreeTable(LayerTable& layers, int holder_channel);

  // Serves the filesystem behind `device` until it is unmounted. Does nothing if `id` is already
  // being served.
  void Add(const std::string& id, const Record& record, Fd device);
  std::vector<Record> List() const;

 private:
  struct Tree {
    Record record;
    std::shared_ptr<FuseConnection> connection;
  };

  void Serve(const std::string& id, const Record& record, Fd device, const Fd& journal);

  LayerTable& layers_;
  HeldDescriptorsClient held_descriptors_;

  mutable std::mutex mutex_;  // Guards trees_.
  std::map<std::string, Tree> trees_;
};

}  // namespace dsec

#pragma once

#include <map>
#include <mutex>

#include "fs/client/protocol.h"
#include "fs/fuse/fuse_connection.h"
#include "fs/handover/held_descriptors.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// The node's mounts with driver=fuse. The holder keeps their connections, so they outlive this
// object, which lives until its process ends. Safe for concurrent use.
class TreeTable {
 public:
  struct Record {
    static constexpr ObjectType kType{"tr", "record of a tree"};
    protocol::User user;
    std::vector<LayerRef> layers;  // Pinned, bottom first.
    std::vector<std::string> stores;
    static void Fields(auto& self, auto& visit) { visit(self.user, self.layers, self.stores); }
  };

  // Takes over those that the holder keeps.
  TreeTable(LayerTable& layers, int keeper_channel);

  // Serves the filesystem behind `device` until it is unmounted. A known `id` changes nothing.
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

// What the node says to a guest's supervisor, in the packets of packets.h. An order is an
// agent::Request, and its answer an agent::Response. As there, a message never changes.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/container/system_settings.h"
#include "layerstore/format/merge.h"

namespace dsec::guest {

using agent::Nothing;

// The guest's end of its network. It has a container's own address, on a smaller link.
constexpr const char* kAddress = "192.0.0.100";
constexpr const char* kGateway = "192.0.0.97";
constexpr const char* kResolver = "192.0.0.98";
constexpr const char* kNetwork = "192.0.0.96";
constexpr const char* kNetmask = "255.255.255.240";
constexpr const char* kAddress6 = "fd00::100";
constexpr const char* kGateway6 = "fd00::2";
constexpr const char* kNetwork6 = "fd00::";
constexpr int kPrefixLength6 = 64;

// Replies when the guest has a block device at each of these PCI addresses. A template is saved
// after this.
struct FindDisks {
  static constexpr ObjectType kType{"gd", "order to find disks"};
  using Reply = Nothing;
  std::vector<std::string> addresses;
  static void Fields(auto& self, auto& visit) { visit(self.addresses); }
};

// For a guest that has stood still, or is a copy.
struct Wake {
  static constexpr ObjectType kType{"gw", "order to set the clock and the seed"};
  using Reply = Nothing;
  int64_t unix_nanoseconds = 0;
  std::string seed;
  static void Fields(auto& self, auto& visit) { visit(self.unix_nanoseconds, self.seed); }
};

// Mounts the root, and starts the agent. Only a guest of this release gets it.
struct Start {
  static constexpr ObjectType kType{"gs", "order to start a sandbox"};
  using Reply = Nothing;

  // By their PCI addresses.
  std::string disk;
  std::vector<std::string> layers;  // Bottom first.
  bool dax = false;
  std::vector<Composition::Directory> directories;
  // The environment's own init, with commands unconfined, in place of a container.
  bool whole_system = false;
  bool latency_class = false;
  uint64_t memory_bytes = 0;
  uint64_t millicores = 0;
  uint64_t pids = 0;
  bool reclaims = false;
  SystemSettings system;
  static void Fields(auto& self, auto& visit) {
    visit(self.disk, self.layers, self.dax, self.directories, self.whole_system, self.latency_class,
          self.memory_bytes, self.millicores, self.pids, self.reclaims, self.system);
  }
};

// Until this, the sandbox has only its loopback.
struct ConnectNetwork {
  static constexpr ObjectType kType{"gn", "order to bring the network up"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Stops the sandbox's processes. No stream packet follows the reply, until Thaw.
struct Freeze {
  static constexpr ObjectType kType{"gf", "order to freeze"};
  using Reply = Nothing;
  bool drop_caches = false;
  static void Fields(auto& self, auto& visit) { visit(self.drop_caches); }
};

struct Thaw {
  static constexpr ObjectType kType{"gt", "order to thaw"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Starts a tar of the writable layer. Replies with the paths in it that are ours.
struct BeginPacking {
  static constexpr ObjectType kType{"gp", "order to pack the writable layer"};
  using Reply = std::vector<std::string>;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Replies with the tar's next part, which is empty once all of it has been sent.
struct ReadPacked {
  static constexpr ObjectType kType{"gr", "order to send more of the writable layer"};
  using Reply = std::string;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

}  // namespace dsec::guest

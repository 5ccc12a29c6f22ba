// The requests that the node sends to a guest's supervisor, in the packets of packets.h. Each is
// wrapped in an agent::Request and answered with an agent::Response. As in the agent's protocol, a
// message's format never changes, because running and paused VMs outlive an upgrade.
#pragma once

#include "launcher/agent/protocol.h"
#include "launcher/container/system_settings.h"
#include "layerstore/format/merge.h"

namespace dsec::guest {

using agent::Nothing;

// The guest's network settings. The guest has the same address as a container, on a smaller subnet.
constexpr const char* kAddress = "192.0.0.100";
constexpr const char* kGateway = "192.0.0.97";
constexpr const char* kResolver = "192.0.0.98";
constexpr const char* kNetwork = "192.0.0.96";
constexpr const char* kNetmask = "255.255.255.240";
constexpr const char* kAddress6 = "fd00::100";
constexpr const char* kGateway6 = "fd00::2";
constexpr const char* kNetwork6 = "fd00::";
constexpr int kPrefixLength6 = 64;

// The guest replies once it has a block device at each of these PCI addresses. A template is saved
// after the reply.
struct FindDisks {
  static constexpr ObjectType kType{"gd", "request to find disks"};
  using Reply = Nothing;
  std::vector<std::string> addresses;
  static void Fields(auto& self, auto& visit) { visit(self.addresses); }
};

// Sets the clock and reseeds the random generator, in a guest that was stopped or is a copy.
struct ResumeIfPaused {
  static constexpr ObjectType kType{"gw", "request to set the clock and the seed"};
  using Reply = Nothing;
  int64_t unix_nanoseconds = 0;
  std::string seed;
  static void Fields(auto& self, auto& visit) { visit(self.unix_nanoseconds, self.seed); }
};

// Mounts the root and starts the agent. It is only ever sent to a guest of the node's own release.
struct Start {
  static constexpr ObjectType kType{"gs", "request to start a sandbox"};
  using Reply = Nothing;

  // The disk and the layers are given by their PCI addresses.
  std::string disk;
  std::vector<std::string> layers;  // Bottom first.
  bool dax = false;
  std::vector<Composition::Directory> directories;
  // If set, the environment's own init runs in place of a container, and commands are unconfined.
  bool whole_system = false;
  bool latency_class = false;
  uint64_t memory_bytes = 0;
  uint64_t millicores = 0;
  uint64_t pids = 0;
  bool reclaims = false;
  SystemSettings system;
  std::string search_path;  // The PATH of commands.
  static void Fields(auto& self, auto& visit) {
    visit(self.disk, self.layers, self.dax, self.directories, self.whole_system, self.latency_class,
          self.memory_bytes, self.millicores, self.pids, self.reclaims, self.system,
          self.search_path);
  }
};

// Brings eth0 up. Until then, the sandbox has only its loopback interface.
struct ConnectNetwork {
  static constexpr ObjectType kType{"gn", "request to bring the network up"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Freezes the sandbox's processes. After the reply, the guest sends no stream packet until Thaw.
struct Freeze {
  static constexpr ObjectType kType{"gf", "request to freeze"};
  using Reply = Nothing;
  bool drop_caches = false;
  static void Fields(auto& self, auto& visit) { visit(self.drop_caches); }
};

struct Thaw {
  static constexpr ObjectType kType{"gt", "request to thaw"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// Starts a tar of the writable layer. The reply lists the paths in it that the backend created.
struct BeginPacking {
  static constexpr ObjectType kType{"gp", "request to pack the writable layer"};
  using Reply = std::vector<std::string>;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// The reply is the next part of the tar, or is empty once the whole tar has been sent.
struct ReadPacked {
  static constexpr ObjectType kType{"gr", "request to send more of the writable layer"};
  using Reply = std::string;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

}  // namespace dsec::guest

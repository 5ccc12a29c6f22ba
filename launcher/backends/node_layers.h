#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/cleanup.h"
#include "fs/client/environment_mount.h"
#include "fs/client/node_client.h"
#include "launcher/backends/read_report.h"

namespace dsec {

// What the server needs of the node's daemon, which it starts if need be. Safe for concurrent use.
class NodeLayers {
 public:
  // Only the root, stores, driver and linger of `usual` count.
  // `hold_file` is where it says what sandboxes need, if anywhere.
  NodeLayers(MountOptions usual, Path hold_file);

  const MountOptions& usual() const { return usual_; }

  // Refuses names that a project other than `project` made, unless that is empty.
  PinnedEnvironment Pin(const std::string& environment, const std::string& project = "");
  // For the processes in `pid_namespace`, or for all if that is 0. It starts no daemon.
  ReadReport CheckReads(const std::string& lease, const std::vector<LayerRef>& layers,
                        uint64_t pid_namespace, const ReadPeriod& period);
  void PublishProfile(const std::string& lease);
  // Keeps an environment from garbage collection while the result lives, mounted or not.
  Cleanup Hold(const PinnedEnvironment& environment, const std::string& user);
  // Tells the daemon what has changed in that. Call it often.
  void SaveHolds();

  // Once all is quiet, closes the connections that a burst opened.
  void Trim();

 private:
  template <typename Request>
  typename Request::Reply Call(const Request& request,
                               const typename Request::Reply* with_no_daemon = nullptr);

  struct Held {
    std::vector<LayerRef> names;
    std::set<std::string> users;
  };

  const MountOptions usual_;
  const std::vector<std::string> addresses_;
  const Path hold_file_;

  std::mutex holds_mutex_;            // Guards the two below.
  std::map<std::string, Held> held_;  // By ENV.
  bool holds_changed_ = true;
  std::mutex mutex_;  // Guards the two below.
  std::vector<NodeClient> idle_;
  Clock::time_point last_use_;
};

}  // namespace dsec

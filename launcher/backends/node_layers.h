// The server's client of dsecfsd, the node's daemon, for everything about layers except mounting.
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
#include "fs/client/read_report.h"

namespace dsec {

// Starts the daemon if it is not running. Safe for concurrent use.
class NodeLayers {
 public:
  // Only the root, stores, driver and linger time of `usual` are used. The layers that sandboxes
  // need are listed in `hold_file`, unless that path is empty.
  NodeLayers(MountOptions usual, Path hold_file);

  const MountOptions& usual() const { return usual_; }

  // Resolves the names in `environment` to digests. If `project` is not empty, names that another
  // project created are refused.
  PinnedEnvironment Pin(const std::string& environment, const std::string& project = "");
  // Reports failed and slow reads for the processes in `pid_namespace`, or for all processes if it
  // is 0. Unlike the other calls, this one never starts the daemon.
  ReadReport CheckReads(const std::string& lease, const std::vector<LayerRef>& layers,
                        uint64_t pid_namespace, const ReadPeriod& period);
  void PublishProfile(const std::string& lease);
  // Protects an environment from garbage collection while the result lives, even if it is
  // unmounted.
  Cleanup Hold(const PinnedEnvironment& environment, const std::string& user);
  // Writes the hold file, which the daemon reads, if the holds have changed. Call it often.
  void SaveHolds();

  // Closes the extra connections that a burst of calls opened, once the burst is over.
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

  std::mutex holds_mutex_;            // Guards the two members below.
  std::map<std::string, Held> held_;  // Keyed by the environment's names.
  bool holds_changed_ = true;
  std::mutex mutex_;  // Guards the two members below.
  std::vector<NodeClient> idle_;
  Clock::time_point last_use_;
};

}  // namespace dsec

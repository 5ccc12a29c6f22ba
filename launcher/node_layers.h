#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/cleanup.h"
#include "fs/environment_mount.h"
#include "fs/node_client.h"

namespace dsec {

// What the server needs of the node's daemon, which it starts if need be. Safe for concurrent use.
class NodeLayers {
 public:
  // Only the root, stores, driver and linger of `usual` count.
  // `hold_file` is where it says what sandboxes need, if anywhere.
  NodeLayers(MountOptions usual, Path hold_file);

  const MountOptions& usual() const { return usual_; }

  PinnedEnvironment Pin(const std::string& environment);
  std::optional<std::string> CheckReads(const std::string& lease,
                                        const std::vector<LayerRef>& layers,
                                        int64_t since_unix_milliseconds);
  void PublishProfile(const std::string& lease);
  // Keeps an environment from garbage collection while the result lives, mounted or not.
  Cleanup Hold(const PinnedEnvironment& environment, const std::string& user);
  // Tells the daemon what has changed in that. Call it often.
  void SaveHolds();

  // Once all is quiet, closes the connections that a burst opened.
  void Trim();

 private:
  template <typename Request>
  typename Request::Reply Call(const Request& request);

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

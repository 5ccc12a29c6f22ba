#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "fs/environment_mount.h"
#include "fs/node_client.h"

namespace dsec {

// What the server needs of the node's daemon, which it starts if need be. Safe for concurrent use.
class NodeLayers {
 public:
  // Only the root, stores, driver and linger of `usual` count.
  explicit NodeLayers(MountOptions usual) : usual_(std::move(usual)) {}

  const MountOptions& usual() const { return usual_; }

  PinnedEnvironment Pin(const std::string& environment);
  std::optional<std::string> CheckReads(const std::string& lease,
                                        const std::vector<LayerRef>& layers,
                                        int64_t since_unix_milliseconds);
  void PublishProfile(const std::string& lease);
  // Once all is quiet, closes the connections that a burst opened.
  void Trim();

 private:
  template <typename Request>
  typename Request::Reply Call(const Request& request);

  const MountOptions usual_;
  std::mutex mutex_;  // Guards the two below.
  std::vector<NodeClient> idle_;
  Clock::time_point last_use_;
};

}  // namespace dsec

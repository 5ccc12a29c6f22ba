// Sends the requests of protocol.h to a node's daemon.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/socket.h"
#include "fs/client/node_root.h"
#include "fs/client/protocol.h"

namespace dsec {

// A connection to a node's daemon. Call() rethrows the daemon's errors with their kind.
class NodeClient {
 public:
  // Returns nothing if the daemon is not running.
  static std::optional<NodeClient> Find(const NodeRoot& root);
  // Starts the daemon if it is not running. The daemon takes its settings from the environment
  // variables and the settings file.
  static NodeClient Connect(const NodeRoot& root);

  template <typename Request>
  typename Request::Reply Call(const Request& request, const std::vector<int>& descriptors = {}) {
    return DecodeFields<typename Request::Reply>(
        Exchange(Header(Request::kType) + EncodeFields(request), descriptors), "daemon's reply");
  }

  // Returns the descriptors that came with the last reply.
  std::vector<Fd> TakeDescriptors() { return std::move(descriptors_); }
  // Whether the worker has closed this connection, as it does when it ends. A new connection may
  // then reach the next worker.
  bool lost() const;

 private:
  NodeClient(NodeRoot root, Fd socket) : root_(std::move(root)), socket_(std::move(socket)) {}
  std::string Exchange(const std::string& request, const std::vector<int>& descriptors);

  NodeRoot root_;
  Fd socket_;
  std::vector<Fd> descriptors_;
};

// Connects and runs `work`. If `work` fails because the worker was replaced, it is run again with
// the next worker, which knows nothing of the earlier attempt.
void RetryAcrossRestarts(const NodeRoot& root, const std::function<void(NodeClient&)>& work);

// Returns the path of dsecfsd, which is looked for beside this program and then on PATH.
Path DaemonProgram();

}  // namespace dsec

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/socket.h"
#include "fs/client/node_root.h"
#include "fs/client/protocol.h"

namespace dsec {

// A connection to a node's daemon. The daemon's errors are thrown here.
class NodeClient {
 public:
  // Nothing if the daemon is not running.
  static std::optional<NodeClient> Find(const NodeRoot& root);
  // Starts the daemon if need be, with the settings of the variables and the settings file.
  static NodeClient Connect(const NodeRoot& root);

  template <typename Request>
  typename Request::Reply Call(const Request& request, const std::vector<int>& descriptors = {}) {
    return DecodeFields<typename Request::Reply>(
        Exchange(Header(Request::kType) + EncodeFields(request), descriptors), "daemon's reply");
  }

  // Those that came with the last reply.
  std::vector<Fd> TakeDescriptors() { return std::move(descriptors_); }
  // Whether the serving process has ended, in a call or since. A new connection may work.
  bool lost() const;

 private:
  NodeClient(NodeRoot root, Fd socket) : root_(std::move(root)), socket_(std::move(socket)) {}
  std::string Exchange(const std::string& request, const std::vector<int>& descriptors);

  NodeRoot root_;
  Fd socket_;
  std::vector<Fd> descriptors_;
};

// Connects and runs `work`. If that fails because the serving process was replaced, it starts over
// with the next one, which knows nothing of the first attempt.
void RetryAcrossRestarts(const NodeRoot& root, const std::function<void(NodeClient&)>& work);

// The program that is installed beside this one.
Path DaemonProgram();

}  // namespace dsec

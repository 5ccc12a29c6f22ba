#include "fs/client/node_client.h"

#include <poll.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "layerstore/core/store_address.h"

namespace dsec {

std::optional<NodeClient> NodeClient::Find(const NodeRoot& root) {
  try {
    Fd socket = ConnectTo(root.socket());
    if (!socket) return std::nullopt;
    return NodeClient(root, std::move(socket));
  } catch (const Error& error) {
    if (error.error_number() != EACCES) throw;
    Fail("the node in {} belongs to root; run this with sudo", root.path().native());
  }
}

NodeClient NodeClient::Connect(const NodeRoot& root) {
  if (auto client = Find(root)) return std::move(*client);
  // The daemon serves other users too, so it must not inherit this caller's endpoints and
  // credentials.
  const CommandResult started = RunCommand({DaemonProgram(), "start", "--root", root.path()},
                                           {.variables = WithoutStoreVariables()});
  if (started.status != 0) Fail("{}", Trim(started.err));
  if (auto client = Find(root)) return std::move(*client);
  Fail("dsecfsd ended as soon as it started; see {}", root.log().native());
}

std::string NodeClient::Exchange(const std::string& request, const std::vector<int>& descriptors) {
  std::optional<Message> message;
  try {
    SendMessage(socket_.get(), request, descriptors);
    message = ReceiveMessage(socket_.get());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
  }
  if (!message) Fail(ErrorKind::kUnavailable, "dsecfsd went away; see {}", root_.log().native());
  auto response = DecodeFields<protocol::Response>(message->bytes, "daemon's reply");
  if (response.failed) throw Error(static_cast<ErrorKind>(response.error_kind), response.body);
  descriptors_ = std::move(message->descriptors);
  return std::move(response.body);
}

bool NodeClient::lost() const {
  pollfd connection{socket_.get(), POLLRDHUP, 0};
  return poll(&connection, 1, 0) > 0;
}

void RetryAcrossRestarts(const NodeRoot& root, const std::function<void(NodeClient&)>& work) {
  constexpr int kAttempts = 5;
  for (int attempt = 1;; ++attempt) {
    NodeClient client = NodeClient::Connect(root);
    try {
      return work(client);
    } catch (const Error&) {
      if (!client.lost() || attempt == kAttempts) throw;
    }
  }
}

Path DaemonProgram() {
  Path beside = OwnProgramPath().parent_path() / "dsecfsd";
  if (access(beside.c_str(), X_OK) == 0) return beside;
  if (const auto found = FindOnPath("dsecfsd")) return *found;
  Fail("dsecfsd is neither at {} nor on PATH; install it there", beside.native());
}

}  // namespace dsec

#include "fs/daemon/control_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/socket.h"

namespace dsec {
namespace {

// If the holder is killed, the worker keeps serving, but can no longer be restarted.
const pid_t kHolder = getppid();
bool HasHolder() { return getppid() == kHolder; }

class Connection {
 public:
  Connection(Node& node, int socket) : node_(node), socket_(socket) {}
  ~Connection() {
    if (!unbound_lease_.empty()) BestEffort([this] { node_.leases().EndIfUnused(unbound_lease_); });
  }

  void Serve() {
    while (std::optional<Message> request = ReceiveMessage(socket_)) {
      request_ = std::move(*request);
      protocol::Response response;
      try {
        response.body = Dispatch();
      } catch (const std::exception& error) {
        const auto* ours = dynamic_cast<const Error*>(&error);
        response = {true, static_cast<int>(ours != nullptr ? ours->kind() : ErrorKind::kFailed),
                    error.what()};
        reply_descriptors_.clear();
      }
      // Close the request's descriptors, since an open mount could not be unmounted by its owner.
      request_ = {};
      const std::vector<Fd> owned = std::exchange(reply_descriptors_, {});
      std::vector<int> descriptors;
      descriptors.reserve(owned.size());
      for (const Fd& fd : owned) descriptors.push_back(fd.get());
      const Cleanup raise([this] {
        if (signal_ != 0) kill(getpid(), signal_);
      });
      SendMessage(socket_, EncodeFields(response), descriptors);
    }
  }

 private:
  template <typename Request>
  bool TryAs(std::string& reply) {
    if (!HasTag(Request::kType, request_.bytes)) return false;
    reply = EncodeFields<typename Request::Reply>(Handle(
        DecodeFields<Request>(AfterHeader(Request::kType, request_.bytes), Request::kType.name)));
    return true;
  }

  std::string Dispatch() {
    using namespace protocol;
    std::string reply;
    if (TryAs<Acquire>(reply) || TryAs<Bind>(reply) || TryAs<AwaitRelease>(reply) ||
        TryAs<PublishProfile>(reply) || TryAs<Prefetch>(reply) || TryAs<Status>(reply) ||
        TryAs<OpenTree>(reply) || TryAs<ServeTree>(reply) || TryAs<ProbeStore>(reply) ||
        TryAs<Pin>(reply) || TryAs<CheckReads>(reply) || TryAs<RenewLeases>(reply) ||
        TryAs<Stop>(reply) || TryAs<Restart>(reply)) {
      return reply;
    }
    Fail(
        "dsecfsd does not know this request; run `dsecfsd restart`, and restart the program that "
        "sent it");
  }

  protocol::Acquire::Reply Handle(const protocol::Acquire& request) {
    if (!unbound_lease_.empty()) Fail("this connection already has a lease");
    protocol::Acquire::Reply reply = node_.Acquire(request, reply_descriptors_);
    unbound_lease_ = reply.lease;
    return reply;
  }

  protocol::Nothing Handle(const protocol::Bind& /*request*/) {
    if (unbound_lease_.empty() || request_.descriptors.size() != 1)
      Fail("there is nothing to bind");
    node_.leases().Bind(unbound_lease_, request_.descriptors.front().get());
    unbound_lease_.clear();
    return {};
  }

  PinnedEnvironment Handle(const protocol::Pin& request) { return node_.Pin(request); }

  protocol::CheckReads::Reply Handle(const protocol::CheckReads& request) {
    return node_.CheckReads(request);
  }

  protocol::Nothing Handle(const protocol::OpenTree& request) {
    tree_ = node_.OpenTree(request);
    return {};
  }

  protocol::Nothing Handle(const protocol::ServeTree& /*request*/) {
    if (!tree_ || request_.descriptors.size() != 1) Fail("there is nothing to serve");
    node_.ServeTree(*std::exchange(tree_, std::nullopt), std::move(request_.descriptors.front()));
    return {};
  }

  protocol::Nothing Handle(const protocol::AwaitRelease& request) {
    node_.leases().EndIfUnused(request.lease);
    return {};
  }

  protocol::PublishProfile::Reply Handle(const protocol::PublishProfile& request) {
    return node_.PublishProfile(request.lease);
  }

  protocol::Prefetch::Reply Handle(const protocol::Prefetch& request) {
    return node_.Prefetch(request);
  }

  protocol::Status::Reply Handle(const protocol::Status& /*request*/) {
    node_.leases().AwaitEnded();
    protocol::Status::Reply reply = node_.Status();
    if (const char* problem = std::getenv(kStartProblemVariable)) reply.start_problem = problem;
    reply.holder_pid = HasHolder() ? kHolder : 0;
    return reply;
  }

  protocol::ProbeStore::Reply Handle(const protocol::ProbeStore& request) {
    return node_.ProbeStore(request.store);
  }

  StoreLease Handle(const protocol::RenewLeases& request) {
    return node_.RenewLeases(request.store);
  }

  int64_t Handle(const protocol::Stop& /*request*/) {
    node_.PrepareToStop();
    signal_ = SIGINT;
    return HasHolder() ? kHolder : getpid();
  }

  int64_t Handle(const protocol::Restart& request) {
    if (!HasHolder())
      Fail(
          "dsecfsd's holder process has ended, so the worker cannot be restarted; unmount "
          "everything and run `dsecfsd stop`");
    SetWorkerCommand(node_.root(), request.worker_command);
    signal_ = SIGTERM;
    return getpid();
  }

  Node& node_;
  const int socket_;
  Message request_;
  std::vector<Fd> reply_descriptors_;
  std::string unbound_lease_;
  std::optional<Node::OpenedTree> tree_;
  int signal_ = 0;  // The signal to raise after the reply has been sent.
};

}  // namespace

void ServeClient(Node& node, const Fd& client) noexcept {
  // Other users already cannot enter the socket's directory. This check still applies if someone
  // widens its mode.
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
  if (peer.uid == geteuid()) BestEffort([&] { Connection(node, client.get()).Serve(); });
}

}  // namespace dsec

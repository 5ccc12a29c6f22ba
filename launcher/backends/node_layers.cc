#include "launcher/backends/node_layers.h"

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "fs/client/hold.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

// Each open connection occupies one of the daemon's threads.
constexpr size_t kMaxIdleClients = 4;
// The daemon's worker process may be replaced at any time, which breaks every idle connection.
constexpr int kAttempts = kMaxIdleClients + 4;
constexpr Duration kIdleBeforeTrim{500};

}  // namespace

NodeLayers::NodeLayers(MountOptions usual, Path hold_file)
    : usual_(std::move(usual)),
      addresses_(AddressesOf(usual_.stores)),
      hold_file_(std::move(hold_file)) {}

template <typename Request>
typename Request::Reply NodeLayers::Call(const Request& request,
                                         const typename Request::Reply* with_no_daemon) {
  for (int attempt = 1;; ++attempt) {
    std::optional<NodeClient> client;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      client = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!client) client = NodeClient::Find(NodeRoot(usual_.root));
    if (!client && with_no_daemon != nullptr) return *with_no_daemon;
    if (!client) client = NodeClient::Connect(NodeRoot(usual_.root));
    try {
      auto reply = client->Call(request);
      const std::scoped_lock lock(mutex_);
      last_use_ = Clock::now();
      if (idle_.size() < kMaxIdleClients) idle_.push_back(std::move(*client));
      return reply;
    } catch (const Error&) {
      if (!client->lost() || attempt == kAttempts) throw;
    }
  }
}

PinnedEnvironment NodeLayers::Pin(const std::string& environment, const std::string& project) {
  return Call(protocol::Pin{addresses_, environment, project});
}

ReadReport NodeLayers::CheckReads(const std::string& lease, const std::vector<LayerRef>& layers,
                                  uint64_t pid_namespace, const ReadPeriod& period) {
  static const uint64_t own_namespace = PidNamespaceOf("self");
  const protocol::CheckReads::Reply with_no_daemon{.has_lease = lease.empty()};
  return Call(protocol::CheckReads{lease, layers, period.failures_since, period.waits_since,
                                   pid_namespace, own_namespace},
              &with_no_daemon)
      .ToReport();
}

Cleanup NodeLayers::Hold(const PinnedEnvironment& environment, const std::string& user) {
  const std::scoped_lock lock(holds_mutex_);
  Held& held = held_[environment.names];
  if (held.users.empty()) {
    held.names = ParseEnvironment(environment.names);
    held.names.insert(held.names.end(), environment.layers.begin(), environment.layers.end());
    holds_changed_ = true;
  }
  held.users.insert(user);
  return Cleanup([this, names = environment.names, user] {
    const std::scoped_lock relock(holds_mutex_);
    std::set<std::string>& users = held_.at(names).users;
    holds_changed_ = holds_changed_ || user == *users.begin();
    users.erase(user);
    if (users.empty()) held_.erase(names);
  });
}

void NodeLayers::SaveHolds() {
  const std::scoped_lock lock(holds_mutex_);
  if (!holds_changed_ || hold_file_.empty()) return;
  dsec::Hold hold{addresses_};
  for (const auto& [names, held] : held_) {
    for (const LayerRef& name : held.names) hold.uses.push_back({name, *held.users.begin()});
  }
  holds_changed_ = !BestEffort([&] {
    if (hold.uses.empty()) return void(std::filesystem::remove(hold_file_));
    MakeDirectories(hold_file_.parent_path(), 0700);
    ReplaceFile(hold_file_, EncodeSealed(hold), 0600);
  });
}

void NodeLayers::Trim() {
  const std::scoped_lock lock(mutex_);
  while (idle_.size() > 1 && Clock::now() - last_use_ > kIdleBeforeTrim) idle_.pop_back();
}

void NodeLayers::PublishProfile(const std::string& lease) { Call(protocol::PublishProfile{lease}); }

}  // namespace dsec

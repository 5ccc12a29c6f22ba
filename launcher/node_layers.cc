#include "launcher/node_layers.h"

#include "base/error.h"

namespace dsec {
namespace {

// Each holds one of the daemon's threads.
constexpr size_t kMaxIdleClients = 4;
// The serving process may be replaced at any time.
constexpr int kAttempts = kMaxIdleClients + 4;
constexpr Duration kQuiet{500};

}  // namespace

template <typename Request>
typename Request::Reply NodeLayers::Call(const Request& request) {
  for (int attempt = 1;; ++attempt) {
    std::optional<NodeClient> client;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      client = std::move(idle_.back());
      idle_.pop_back();
    }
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

PinnedEnvironment NodeLayers::Pin(const std::string& environment) {
  return Call(protocol::Pin{usual_.stores, environment});
}

std::optional<std::string> NodeLayers::CheckReads(const std::string& lease,
                                                  const std::vector<LayerRef>& layers,
                                                  int64_t since_unix_milliseconds) {
  try {
    return Call(protocol::CheckReads{lease, layers, since_unix_milliseconds});
  } catch (const Error& error) {
    return error.what();
  }
}

void NodeLayers::Trim() {
  const std::scoped_lock lock(mutex_);
  while (idle_.size() > 1 && Clock::now() - last_use_ > kQuiet) idle_.pop_back();
}

void NodeLayers::PublishProfile(const std::string& lease) { Call(protocol::PublishProfile{lease}); }

}  // namespace dsec

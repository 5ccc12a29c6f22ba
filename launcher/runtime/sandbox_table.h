// Creates, finds and removes a node's sandboxes.
#pragma once

#include <set>

#include "launcher/backends/node_layers.h"
#include "launcher/runtime/sandbox.h"

namespace dsec {

// What a client knows about the key of its request.
struct KeyUse {
  // True if the client has just generated the key, so that no node can have acted on it.
  bool is_first = false;
  // Throws if the client has disconnected, since it may then be retrying through another node.
  std::function<void()> require_sender;
};

// Thrown when a sandbox on another node has the key.
class KeyHeldElsewhere : public http::StatusError {
 public:
  explicit KeyHeldElsewhere(const Json& description)
      : StatusError(409, fmt::format("the key belongs to sandbox {}, on another node",
                                     description.value("id", ""))),
        description_(std::make_shared<const Json>(description)) {}
  const Json& description() const { return *description_; }

 private:
  std::shared_ptr<const Json> description_;
};

// Finds sandboxes by id and by key. Keys have the form that ScopedKey() returns. Safe for
// concurrent use.
class SandboxTable {
 public:
  // Takes over the sandboxes that an earlier server left, which it finds by their logs.
  SandboxTable(NodeServices& services, Backends backends, NodeLayers& layers, Networks& networks);

  const Backends& backends() const { return backends_; }

  // `guard` is called before a sandbox gets a key, and may throw to refuse. Set it before the
  // server handles any request.
  void SetKeyGuard(std::function<void(const std::string& key, const KeyUse&)> guard) {
    key_guard_ = std::move(guard);
  }

  struct Created {
    std::shared_ptr<Sandbox> sandbox;
    bool is_new = false;
  };
  Created Create(SandboxSpec spec, const KeyUse& key_use);
  // Copy N gets the key KEY/N. If a copy with that key exists, it is returned instead of a new one.
  std::vector<std::shared_ptr<Sandbox>> Fork(Sandbox& parent, size_t count,
                                             const std::optional<std::string>& key,
                                             const KeyUse& key_use, const Labels& labels);
  // Runs a command on a machine that is discarded afterwards, and returns its result.
  Json Call(SandboxSpec spec, CommandSpec command, const std::function<void()>& while_waiting);

  // These call Sandbox::Receive() and Sandbox::Leave() for a move, and update the table.
  std::shared_ptr<Sandbox> Receive(const std::string& id, const Path& directory);
  void Leave(Sandbox& sandbox);

  // These two return null if there is no such sandbox.
  std::shared_ptr<Sandbox> Find(const std::string& id) const;
  std::shared_ptr<Sandbox> FindKey(const std::string& key) const;
  // Whether a sandbox with this key is being created.
  bool IsClaimed(const std::string& key) const;
  // Returns all keys in use, including those of sandboxes that are being created.
  std::vector<std::string> Keys() const;
  // Returns the sandboxes that have all of `labels`, oldest first.
  std::vector<std::shared_ptr<Sandbox>> List(const Labels& labels = {}) const;
  void Remove(Sandbox& sandbox, const std::string& reason);

 private:
  // Until the result is destroyed, no other request can create a sandbox with these keys.
  Cleanup Claim(std::vector<std::string> keys);
  std::shared_ptr<Sandbox> Add(SandboxSpec spec, std::unique_ptr<Machine> machine, Cleanup promise,
                               const CommandTable::Sessions& sessions = {});
  void Insert(const std::shared_ptr<Sandbox>& sandbox);
  void Forget(const Sandbox& sandbox);
  PinnedEnvironment Pin(const SandboxSpec& spec);
  // Removes expired sandboxes, and schedules health checks for some of the others.
  void ExpireAndCheck();

  NodeServices& services_;
  const Backends backends_;
  NodeLayers& layers_;
  Networks& networks_;
  std::function<void(const std::string&, const KeyUse&)> key_guard_ = [](const std::string& /*key*/,
                                                                         const KeyUse& /*use*/) {};

  mutable std::mutex mutex_;  // Guards the six below.
  uint64_t last_place_ = 0;
  std::map<uint64_t, std::shared_ptr<Sandbox>> in_order_;
  std::map<std::string, uint64_t> places_by_id_;
  std::map<std::string, Cleanup> holds_;  // By id.
  std::map<std::string, std::shared_ptr<Sandbox>> by_key_;
  std::set<std::string> claimed_keys_;
  std::condition_variable claim_released_;
  std::jthread reaper_;
};

}  // namespace dsec

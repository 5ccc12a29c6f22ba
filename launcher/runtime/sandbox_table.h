#pragma once

#include <set>

#include "launcher/backends/node_layers.h"
#include "launcher/runtime/sandbox.h"

namespace dsec {

// What a client knows about the key of its request.
struct KeyUse {
  // The client has just generated the key, and no node can have acted on it.
  bool is_first = false;
  // Throws if the sender has gone, and so may be trying again through another node.
  std::function<void()> require_sender;
};

// A sandbox on another node has the key.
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

// A node's sandboxes, by id and by key. Keys are as ScopedKey() gives them. Safe for concurrent
// use.
class SandboxTable {
 public:
  // Takes over the sandboxes that have a log.
  SandboxTable(NodeServices& services, Backends backends, NodeLayers& layers, Networks& networks);

  const Backends& backends() const { return backends_; }

  // It is asked before a sandbox gets a key, and may throw. Set it before any request.
  void SetKeyGuard(std::function<void(const std::string& key, const KeyUse&)> guard) {
    key_guard_ = std::move(guard);
  }

  struct Created {
    std::shared_ptr<Sandbox> sandbox;
    bool is_new = false;
  };
  Created Create(SandboxSpec spec, const KeyUse& key_use);
  // Copy N gets the key KEY/N, and is not made if that exists.
  std::vector<std::shared_ptr<Sandbox>> Fork(Sandbox& parent, size_t count,
                                             const std::optional<std::string>& key,
                                             const KeyUse& key_use, const Labels& labels);
  // Runs a command on a machine that is discarded afterwards, and returns its result.
  Json Call(SandboxSpec spec, CommandSpec command, const std::function<void()>& while_waiting);

  // As Sandbox::Receive() and Sandbox::Leave().
  std::shared_ptr<Sandbox> Receive(const std::string& id, const Path& directory);
  void Leave(Sandbox& sandbox);

  // These two may give null.
  std::shared_ptr<Sandbox> Find(const std::string& id) const;
  std::shared_ptr<Sandbox> FindKey(const std::string& key) const;
  // Whether a sandbox is being made for it.
  bool IsClaimed(const std::string& key) const;
  // Those too.
  std::vector<std::string> Keys() const;
  // Oldest first.
  std::vector<std::shared_ptr<Sandbox>> List(const Labels& labels = {}) const;
  void Remove(Sandbox& sandbox, const std::string& reason);

 private:
  // Until the result goes, nobody else makes a sandbox with these keys.
  Cleanup Claim(std::vector<std::string> keys);
  std::shared_ptr<Sandbox> Add(SandboxSpec spec, std::unique_ptr<Machine> machine, Cleanup promise,
                               const CommandTable::Sessions& sessions = {});
  void Insert(const std::shared_ptr<Sandbox>& sandbox);
  void Forget(const Sandbox& sandbox);
  PinnedEnvironment Pin(const SandboxSpec& spec);
  // Removes those whose time is over, and has some of the others checked.
  void Tend();

  NodeServices& services_;
  const Backends backends_;
  NodeLayers& layers_;
  Networks& networks_;
  std::function<void(const std::string&, const KeyUse&)> key_guard_ = [](const std::string& /*key*/,
                                                                         KeyUse) {};

  mutable std::mutex mutex_;  // Guards the five below.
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

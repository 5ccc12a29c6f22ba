#pragma once

#include <set>

#include "launcher/node_layers.h"
#include "launcher/server/sandbox.h"

namespace dsec {

// A node's sandboxes, by id and by key. Safe for concurrent use.
class SandboxTable {
 public:
  // Takes over the sandboxes that have a log.
  SandboxTable(Services& services, Backends backends, NodeLayers& layers, Networks& networks);

  const Backends& backends() const { return backends_; }

  struct Created {
    std::shared_ptr<Sandbox> sandbox;
    bool is_new = false;
  };
  Created Create(SandboxSpec spec);
  // Copy N gets the key KEY/N, and is not made if that exists.
  std::vector<std::shared_ptr<Sandbox>> Fork(Sandbox& parent, size_t count,
                                             const std::optional<std::string>& key,
                                             const Labels& labels);
  // Runs a command on a machine that is discarded afterwards, and returns its result.
  Json Call(SandboxSpec spec, CommandSpec command, const std::function<void()>& while_waiting);

  // Throws kNotFound.
  std::shared_ptr<Sandbox> Get(const std::string& id) const;
  std::shared_ptr<Sandbox> FindKey(const std::string& key) const;
  // Oldest first.
  std::vector<std::shared_ptr<Sandbox>> List(const Labels& labels = {}) const;
  void Remove(Sandbox& sandbox, const std::string& reason);

 private:
  // Until the result goes, nobody else makes a sandbox with these keys.
  Cleanup Claim(std::vector<std::string> keys);
  std::shared_ptr<Sandbox> Add(SandboxSpec spec, std::unique_ptr<Machine> machine, Cleanup promise);
  void Insert(const std::shared_ptr<Sandbox>& sandbox);
  void RemoveExpired();

  Services& services_;
  const Backends backends_;
  NodeLayers& layers_;
  Networks& networks_;

  mutable std::mutex mutex_;  // Guards the five below.
  uint64_t last_place_ = 0;
  std::map<uint64_t, std::shared_ptr<Sandbox>> in_order_;
  std::map<std::string, uint64_t> places_by_id_;
  std::map<std::string, std::shared_ptr<Sandbox>> by_key_;
  std::set<std::string> claimed_keys_;
  std::condition_variable claim_released_;
  std::jthread reaper_;
};

}  // namespace dsec

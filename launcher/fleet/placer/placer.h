// Chooses the node for a new sandbox. It does no I/O, so a benchmark can drive it in a simulation.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/cleanup.h"
#include "base/units.h"
#include "launcher/limits/load.h"

namespace dsec {

// Returns the fraction in use, from 0 to 1, of sandbox slots or of memory, whichever is higher.
double Fullness(NodeLoad load, NodeLoad capacity);

// The shortest time between a node's updates to etcd. Every node receives every update, so the
// interval grows with the size of the fleet.
Duration LoadInterval(size_t nodes);
Duration LayersInterval(size_t nodes);

struct PlacerOptions {
  size_t choices = 2;
  // When the local tier is fuller than this, cloud nodes are preferred.
  double overflow_at = 0.8;
};

// Safe for concurrent use.
class Placer {
 public:
  explicit Placer(PlacerOptions options, uint64_t seed = std::random_device()())
      : options_(options), random_(seed) {}

  struct Traits {
    bool is_cloud = false;
    bool takes_work = false;
    std::vector<std::string> backends;
    NodeLoad capacity;
  };
  // Adds the node if it is new. The functions below ignore a node that has not been added.
  void SetTraits(const std::string& node, Traits traits);
  // Ignores a load whose `sequence` is lower than one seen before.
  void NoteLoad(const std::string& node, uint64_t sequence, NodeLoad load);
  void ForgetLoad(const std::string& node);
  void SetLayers(const std::string& node, std::vector<uint32_t> layers);
  void Remove(const std::string& node);

  struct Pick {
    std::string node;
    bool is_cloud = false;
    // Set if the node was picked because it has the layers. The node should refuse the request if
    // it has become fuller than this.
    std::optional<double> ceiling;
    // The request counts as load on the node until this is destroyed.
    Cleanup in_flight;
  };
  struct Demand {
    std::string backend;
    NodeLoad size;
    std::vector<uint32_t> layers;
    bool may_be_local = true;
    bool may_be_cloud = true;
    std::vector<std::string> passed_over;
    size_t refusals = 0;

    void NoteRefusal(const Pick& pick);
  };
  // Returns nothing if no node has room, or if too many have refused. A demand that no node could
  // ever meet is a usage error.
  std::optional<Pick> Choose(const Demand& demand);

 private:
  struct Node {
    std::string name;
    Traits traits;
    uint64_t sequence = 0;
    NodeLoad load;
    NodeLoad in_flight;
    std::vector<uint32_t> layers;  // Sorted.
    // The layers of the sandboxes that we sent to this node since it last published its layers
    // ([0]), and in the period before that ([1]).
    std::unordered_set<uint32_t> new_layers[2];

    double fullness() const { return Fullness(load + in_flight, traits.capacity); }
    size_t CountHeld(const std::vector<uint32_t>& wanted) const;
  };
  struct Tier {
    NodeLoad load;
    NodeLoad capacity;
    std::vector<std::shared_ptr<Node>*> with_room;
  };

  Node* Find(const std::string& name);
  void RequirePossible(const Demand& demand) const;
  std::optional<double> NarrowToHolders(const Demand& demand, Tier& tier) const;

  const PlacerOptions options_;
  std::mutex mutex_;  // Guards all below, and the nodes.
  std::mt19937_64 random_;
  std::vector<std::shared_ptr<Node>> nodes_;  // Sorted by name.
};

}  // namespace dsec

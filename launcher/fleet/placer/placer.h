// Which node gets a sandbox. It does no I/O, so the benchmark can drive it in a simulation.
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

// From 0 to 1, by whichever of the two is scarcer.
double Fullness(NodeLoad load, NodeLoad capacity);

// How often a node publishes, at most. Every node hears every other, so larger fleets speak less.
Duration LoadInterval(size_t nodes);
Duration LayersInterval(size_t nodes);

struct PlacerOptions {
  size_t choices = 2;
  // Above this fullness of the local tier, the cloud comes first.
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
  // This adds a node. The calls after it ignore one that is unknown.
  void SetTraits(const std::string& node, Traits traits);
  // The highest sequence wins.
  void NoteLoad(const std::string& node, uint64_t sequence, NodeLoad load);
  void ForgetLoad(const std::string& node);
  void SetLayers(const std::string& node, std::vector<uint32_t> layers);
  void Remove(const std::string& node);

  struct Pick {
    std::string node;
    bool is_cloud = false;
    // Set if it was picked for its layers. It should refuse if it is fuller than this by now.
    std::optional<double> ceiling;
    // Until this goes, the wish counts as load on the node.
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
  // Nothing if no node has room, or too many have refused.
  // A wish that none could ever meet is a usage error.
  std::optional<Pick> Choose(const Demand& demand);

 private:
  struct Node {
    std::string name;
    Traits traits;
    uint64_t sequence = 0;
    NodeLoad load;
    NodeLoad in_flight;
    std::vector<uint32_t> layers;  // Sorted.
    // What we gave it since it last published, and in the round before.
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
  std::vector<std::shared_ptr<Node>> nodes_;  // By name.
};

}  // namespace dsec

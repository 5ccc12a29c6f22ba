#include "launcher/fleet/placer/placer.h"

#include <algorithm>

#include "base/text.h"

namespace dsec {
namespace {

// How much fuller than its tier's average a node may get because it has the right layers: by this
// fraction, plus a few sandboxes. The sandboxes matter while the fleet is nearly empty.
constexpr double kUnevenShare = 0.03;
constexpr uint64_t kUnevenSandboxes = 2;
constexpr size_t kMaxRefusals = 8;

bool Has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

double Fullness(NodeLoad load, NodeLoad capacity) {
  const auto share = [](uint64_t used, uint64_t most) {
    return most == 0 ? 1 : static_cast<double>(used) / static_cast<double>(most);
  };
  return std::max(share(load.sandboxes, capacity.sandboxes),
                  share(load.memory_bytes, capacity.memory_bytes));
}

Duration LoadInterval(size_t nodes) { return Duration(std::max<size_t>(500, 25 * nodes)); }
Duration LayersInterval(size_t nodes) { return Duration(std::max<size_t>(1000, 200 * nodes)); }

size_t Placer::Node::CountHeld(const std::vector<uint32_t>& wanted) const {
  return std::ranges::count_if(wanted, [this](uint32_t layer) {
    return std::ranges::binary_search(layers, layer) || new_layers[0].contains(layer) ||
           new_layers[1].contains(layer);
  });
}

Placer::Node* Placer::Find(const std::string& name) {
  const auto found = std::ranges::lower_bound(nodes_, name, {}, &Node::name);
  return found != nodes_.end() && (*found)->name == name ? found->get() : nullptr;
}

void Placer::SetTraits(const std::string& node, Traits traits) {
  const std::scoped_lock lock(mutex_);
  if (Find(node) == nullptr) {
    nodes_.insert(std::ranges::lower_bound(nodes_, node, {}, &Node::name),
                  std::make_shared<Node>(Node{node}));
  }
  Find(node)->traits = std::move(traits);
}

void Placer::NoteLoad(const std::string& node, uint64_t sequence, NodeLoad load) {
  const std::scoped_lock lock(mutex_);
  Node* found = Find(node);
  if (found == nullptr || sequence < found->sequence) return;
  found->sequence = sequence;
  found->load = load;
}

void Placer::ForgetLoad(const std::string& node) {
  const std::scoped_lock lock(mutex_);
  if (Node* found = Find(node)) found->sequence = 0;
}

void Placer::SetLayers(const std::string& node, std::vector<uint32_t> layers) {
  if (!std::ranges::is_sorted(layers)) std::ranges::sort(layers);
  const std::scoped_lock lock(mutex_);
  Node* found = Find(node);
  if (found == nullptr) return;
  found->layers.swap(layers);
  found->new_layers[1] = std::exchange(found->new_layers[0], {});
}

void Placer::Remove(const std::string& node) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(nodes_, [&](const auto& each) { return each->name == node; });
}

void Placer::RequirePossible(const Demand& demand) const {
  std::optional<uint64_t> most;
  for (const auto& node : nodes_) {
    if (Has(node->traits.backends, demand.backend))
      most = std::max(most.value_or(0), node->traits.capacity.memory_bytes);
  }
  if (!most) {
    Fail(ErrorKind::kUsage, "no node has the backend '{}'; `dsec nodes` shows what each has",
         Printable(demand.backend.substr(0, 100)));
  }
  if (demand.size.memory_bytes > *most) {
    Fail(ErrorKind::kUsage, "no node can ever promise {} of memory; ask for at most {}",
         FormatSize(demand.size.memory_bytes), FormatSize(*most));
  }
}

// Narrows `tier.with_room` to the nodes that have the most of the wanted layers, among those that
// are not too far above the average load. Returns the value for Pick::ceiling.
std::optional<double> Placer::NarrowToHolders(const Demand& demand, Tier& tier) const {
  const uint64_t slack = kUnevenSandboxes * tier.with_room.size();
  const double ceiling =
      Fullness(tier.load, tier.capacity) * (1 + kUnevenShare) +
      Fullness({demand.size.sandboxes * slack, demand.size.memory_bytes * slack}, tier.capacity);
  size_t most = 1;
  size_t under_ceiling = 0;
  std::vector<std::shared_ptr<Node>*> holders;
  for (auto* node : tier.with_room) {
    if ((*node)->fullness() >= ceiling) continue;
    ++under_ceiling;
    const size_t held = (*node)->CountHeld(demand.layers);
    if (held > most) holders.clear();
    most = std::max(most, held);
    if (held == most) holders.push_back(node);
  }
  if (holders.empty() || holders.size() == under_ceiling) return {};
  // With this many holders, picking the least loaded one keeps them even, so no ceiling is needed.
  const bool are_many = holders.size() >= options_.choices && holders.size() * 2 > under_ceiling;
  tier.with_room = std::move(holders);
  return are_many ? std::nullopt : std::optional(ceiling);
}

void Placer::Demand::NoteRefusal(const Pick& pick) {
  ++refusals;
  // A node that was only above its ceiling may still be the best choice, so it stays a candidate.
  if (!pick.ceiling) passed_over.push_back(pick.node);
}

std::optional<Placer::Pick> Placer::Choose(const Demand& demand) {
  if (demand.refusals >= kMaxRefusals) return {};
  const std::scoped_lock lock(mutex_);
  Tier local;
  Tier cloud;
  for (auto& node : nodes_) {
    const Traits& traits = node->traits;
    if (!traits.takes_work || !Has(traits.backends, demand.backend)) continue;
    Tier& tier = traits.is_cloud ? cloud : local;
    const NodeLoad load = node->load + node->in_flight;
    tier.load = tier.load + load;
    tier.capacity = tier.capacity + traits.capacity;
    if ((traits.is_cloud ? demand.may_be_cloud : demand.may_be_local) &&
        (load + demand.size).FitsIn(traits.capacity) && !Has(demand.passed_over, node->name)) {
      tier.with_room.push_back(&node);
    }
  }
  const bool overflows = local.with_room.empty() ||
                         Fullness(local.load + demand.size, local.capacity) > options_.overflow_at;
  Tier& tier = overflows && !cloud.with_room.empty() ? cloud : local;
  if (tier.with_room.empty()) {
    RequirePossible(demand);
    return {};
  }

  // A refusal means that our view is stale, so from then on free room matters more than layers.
  const std::optional<double> ceiling =
      demand.refusals == 0 ? NarrowToHolders(demand, tier) : std::nullopt;
  auto& nodes = tier.with_room;
  std::shared_ptr<Node> best;
  for (size_t i = 0; i < std::min(options_.choices, nodes.size()); ++i) {
    std::swap(nodes[i], nodes[i + random_() % (nodes.size() - i)]);
    if (!best || (*nodes[i])->fullness() < best->fullness()) best = *nodes[i];
  }
  best->in_flight = best->in_flight + demand.size;
  // Assume that the node has the layers from now on. A task's sandboxes arrive together, long
  // before the node publishes that it has their layers.
  best->new_layers[0].insert(demand.layers.begin(), demand.layers.end());
  return Pick{best->name, best->traits.is_cloud, ceiling, Cleanup([this, best, size = demand.size] {
                const std::scoped_lock landing(mutex_);
                best->in_flight = best->in_flight - size;
              })};
}

}  // namespace dsec

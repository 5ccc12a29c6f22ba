#include "benchmarks/suites/fleet/fleet_simulation.h"

#include <algorithm>
#include <deque>
#include <list>
#include <queue>
#include <unordered_map>

#include "benchmarks/harness/measure.h"
#include "launcher/fleet/placer/placer.h"

namespace dsec {
namespace {

// These values come from the paper.
constexpr size_t kNodes = 160;
constexpr size_t kSandboxes = 380'000;
constexpr size_t kCreationsInSecond = 5000;
constexpr size_t kBurst = 32'000;
constexpr NodeLoad kCapacity{3200, UINT32_MAX};
constexpr size_t kBases = 11'000;
constexpr size_t kWorkspaces = 100'000;
constexpr size_t kToolkits = 100;
constexpr size_t kSandboxesInTask = 3;

// These values are assumed. The bytes are what a sandbox fetches of a base, a workspace and a
// toolkit that its node lacks.
constexpr double kFetchedBytes[] = {300e6, 150e6, 50e6};
constexpr size_t kLayersKept = 2048;
// All times are in seconds.
constexpr double kLife = static_cast<double>(kSandboxes) / kCreationsInSecond;
constexpr double kOneWay = 0.001;
constexpr double kCreation = 0.05;
constexpr double kFilled = 20;
constexpr double kEnd = kFilled + 120;
constexpr double kBurstTimes[] = {kFilled + 30, kFilled + 80};
constexpr double kBurstLength = 1;

class Simulation {
 public:
  Simulation(bool with_affinity, size_t divisor)
      : with_affinity_(with_affinity), divisor_(divisor), nodes_(kNodes / divisor) {
    for (size_t i = 0; i < nodes_.size(); ++i) placers_.emplace_back(PlacerOptions(), i);
    for (Placer& placer : placers_) {
      for (size_t i = 0; i < nodes_.size(); ++i)
        placer.SetTraits(std::to_string(i), {false, true, {"container"}, kCapacity});
    }
    // A few bases and toolkits are in most tasks, by Zipf's law.
    const auto by_rank = [](size_t count) {
      return std::discrete_distribution<uint32_t>(count, 0.5, static_cast<double>(count) + 0.5,
                                                  [](double rank) { return 1 / rank; });
    };
    auto bases = by_rank(kBases);
    auto toolkits = by_rank(kToolkits);
    for (uint32_t i = 0; i < kWorkspaces / divisor; ++i)
      images_.push_back({bases(random_), 1'000'000 + i, 2'000'000 + toolkits(random_)});
  }

  Sample Run() && {
    Arrive(0, kFilled, kSandboxes);
    Arrive(kFilled, kEnd, static_cast<size_t>(kEnd - kFilled) * kCreationsInSecond);
    for (const double start : kBurstTimes) Arrive(start, start + kBurstLength, kBurst);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Every(LoadInterval(kNodes), [this, i] { PublishLoad(i); });
      Every(LayersInterval(kNodes), [this, i] { PublishLayers(i); });
    }
    Every(Duration(100), [this] { RecordPeaks(); });
    for (; events_.top().time < kEnd;) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      event.action();
    }
    sample_.details["refused"] = refusals_ / offers_;
    sample_.details["failed"] = failures_;
    return sample_;
  }

 private:
  using Image = std::vector<uint32_t>;
  struct Node {
    NodeLoad load;
    std::list<uint32_t> layers;  // Most recently used first.
    std::unordered_map<uint32_t, std::list<uint32_t>::iterator> places;
  };
  struct Creation {
    Placer& entry;
    const Image& image;
    Placer::Demand demand;
    std::optional<Placer::Pick> pick;
  };
  struct Event {
    double time = 0;
    std::function<void()> action;
    bool operator<(const Event& other) const { return time > other.time; }
  };

  void At(double time, std::function<void()> action) { events_.push({time, std::move(action)}); }
  double Between(double from, double to) {
    return std::uniform_real_distribution(from, to)(random_);
  }
  void Every(Duration interval, const std::function<void()>& action) {
    const double step = std::chrono::duration<double>(interval).count();
    const double first = Between(0, step);
    for (int turn = 0; turn * step < kEnd + step; ++turn) At(first + turn * step, action);
  }
  bool is_measuring() const { return now_ >= kFilled; }

  // All sandboxes of a task use the same image, and their requests enter through the same node.
  void Arrive(double from, double to, size_t count) {
    for (size_t task = 0; task < count / divisor_ / kSandboxesInTask; ++task) {
      At(Between(from, to), [this] {
        Placer& entry = placers_[random_() % placers_.size()];
        const Image& image = images_[random_() % images_.size()];
        const Placer::Demand demand{"container", {1, 0}, with_affinity_ ? image : Image()};
        for (size_t i = 0; i < kSandboxesInTask; ++i)
          Offer(std::make_shared<Creation>(Creation{entry, image, demand}));
      });
    }
  }

  void Offer(const std::shared_ptr<Creation>& creation) {
    creation->pick = creation->entry.Choose(creation->demand);
    if (!creation->pick) {
      ++failures_;
      return;
    }
    At(now_ + kOneWay, [this, creation] { Take(creation); });
  }

  void Take(const std::shared_ptr<Creation>& creation) {
    Node& node = nodes_[std::stoul(creation->pick->node)];
    const NodeLoad size = creation->demand.size;
    const bool takes = (node.load + size).FitsIn(kCapacity) &&
                       Fullness(node.load, kCapacity) <= creation->pick->ceiling.value_or(1);
    if (is_measuring()) {
      ++offers_;
      refusals_ += takes ? 0 : 1;
    }
    if (takes) {
      node.load = node.load + size;
      Use(node, creation->image);
      const double life = std::exponential_distribution(1 / kLife)(random_);
      At(std::max(now_, kFilled) + life, [&node] { --node.load.sandboxes; });
    }
    At(now_ + (takes ? kCreation : kOneWay), [this, creation, &node, takes] {
      creation->entry.NoteLoad(creation->pick->node, ++sequence_, node.load);
      if (!takes) creation->demand.NoteRefusal(*creation->pick);
      creation->pick.reset();
      if (!takes) Offer(creation);
    });
  }

  void Use(Node& node, const Image& image) {
    for (size_t kind = 0; kind < image.size(); ++kind) {
      const auto [place, is_new] = node.places.try_emplace(image[kind]);
      if (!is_new) node.layers.erase(place->second);
      if (is_new && is_measuring()) sample_.fetched_bytes += kFetchedBytes[kind];
      place->second = node.layers.insert(node.layers.begin(), image[kind]);
    }
    for (; node.layers.size() > kLayersKept; node.layers.pop_back())
      node.places.erase(node.layers.back());
  }

  void PublishLoad(size_t i) {
    const std::string name = std::to_string(i);
    ++sequence_;
    for (Placer& placer : placers_) placer.NoteLoad(name, sequence_, nodes_[i].load);
  }

  void PublishLayers(size_t i) {
    std::vector<uint32_t> layers(nodes_[i].layers.begin(), nodes_[i].layers.end());
    std::ranges::sort(layers);
    for (Placer& placer : placers_) placer.SetLayers(std::to_string(i), layers);
  }

  void RecordPeaks() {
    StopIfInterrupted();
    if (!is_measuring()) return;
    double all = 0;
    double fullest = 0;
    for (const Node& node : nodes_) {
      all += static_cast<double>(node.load.sandboxes);
      fullest = std::max(fullest, static_cast<double>(node.load.sandboxes));
    }
    const auto raise = [this](const char* name, double value) {
      sample_.details[name] = std::max(sample_.details[name], value);
    };
    raise("above_mean", fullest / (all / static_cast<double>(nodes_.size())) - 1);
    raise("peak_sandboxes", all);
  }

  const bool with_affinity_;
  const size_t divisor_;
  std::mt19937_64 random_{1};
  std::vector<Node> nodes_;
  std::deque<Placer> placers_;
  std::vector<Image> images_;
  std::priority_queue<Event> events_;
  double now_ = 0;
  uint64_t sequence_ = 0;
  double offers_ = 0;
  double refusals_ = 0;
  double failures_ = 0;
  Sample sample_;
};

}  // namespace

Sample SimulateFleet(bool with_affinity, size_t divisor) {
  const Clock::time_point start = Clock::now();
  Sample sample = Simulation(with_affinity, divisor).Run();
  sample.seconds = SecondsSince(start);
  return sample;
}

}  // namespace dsec

// Mounts many layers at once, and then mounts and unmounts many times to look for leaks.
#include <unistd.h>

#include "base/error.h"
#include "base/thread_pool.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

constexpr size_t kLayers = 1000;
constexpr size_t kMountCycles = 10'000;
// The allocator's heaps vary in size by up to this much. A leak of 210 bytes per cycle would exceed
// it.
constexpr double kMemoryNoise = 2 * kMiB;

SeededLayer LayerNumber(size_t number) {
  return {fmt::format("workspace/task-{}:1", number), number, 1000, 256};
}

Sample SoakMounts(Session& session, size_t layers, size_t cycles) {
  const TrialStore store(session.scratch());
  ParallelFor(layers, CoreCount(), [&](size_t i) { LayerNumber(i).BuildInto(store); });
  const Node node(session, store.path(), Profiles::kUsed);
  const auto mount_and_read = [&](size_t number) {
    const SeededLayer layer = LayerNumber(number % layers);
    Mount mounted = node.MountTree(layer.name);
    layer.MustRead(mounted.target(), number % layers % layer.files);
    return mounted;
  };
  const auto cycle = [&](size_t count) {
    ParallelFor(count, CoreCount(), [&](size_t number) {
      const Path target = mount_and_read(number).target();
      rmdir(target.c_str());
    });
    return node.Usage();
  };
  const Clock::time_point start = Clock::now();
  Sample sample;
  {
    std::vector<Mount> mounts;
    mounts.reserve(layers);
    while (mounts.size() < layers) mounts.push_back(mount_and_read(mounts.size()));
    sample.memory_bytes = sample.details["mounted_bytes"] = node.Usage().memory_bytes;
  }
  // Warm up first, so that thread pools and caches reach their full size.
  const Node::Resources before = cycle(3 * layers);
  const Node::Resources after = cycle(cycles);
  sample.seconds = SecondsSince(start);
  sample.details["memory_growth"] = std::max(0.0, after.memory_bytes - before.memory_bytes);
  sample.details["descriptor_growth"] = std::max(0.0, after.descriptors - before.descriptors);
  return sample;
}

}  // namespace

void AddMountSoak(Plan& plan, Session& session, size_t divisor) {
  const size_t layers = kLayers / divisor;
  const size_t cycles = kMountCycles / divisor / divisor;
  plan.trials.push_back({"mounts",
                         "cycle",
                         [&session, layers, cycles] { return SoakMounts(session, layers, cycles); },
                         {},
                         true});
  const Words trial = {"mounts/cycle"};
  plan.figures.push_back(
      {"mounts.memory",
       fmt::format("The daemon's memory with {} layers of 1,000 files mounted", layers), trial,
       DetailAtMost("mounted_bytes", 512 * kMiB, Unit::kBytes)});
  plan.figures.push_back(
      {"mounts.growth", fmt::format("Its growth over {} cycles of mount, read and unmount", cycles),
       trial, DetailAtMost("memory_growth", kMemoryNoise, Unit::kBytes)});
  plan.figures.push_back({"mounts.descriptors",
                          "The growth of its open descriptors, other than the cache's files", trial,
                          DetailAtMost("descriptor_growth", 0, Unit::kCount)});
}

}  // namespace dsec

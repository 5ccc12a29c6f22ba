#include "launcher/backends/vm/qemu/hardware.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/process.h"
#include "fs/client/layer_devices.h"

namespace dsec {
namespace {

// For the kernel, our agent, and a system's own services.
constexpr uint64_t kSpareBytes = 128 * kMiB;
// The kernel describes each page, of RAM and of a layer, in 64 bytes, and has tables besides.
constexpr uint64_t kBytesForEachSpareByte = 48;
// The agent holds both streams of a command, and several copies of them while it sends the result.
constexpr uint64_t kBytesForEachOfOutput = 16;
constexpr uint64_t kRamStep = 256 * kMiB;
constexpr size_t kSlotStep = 4;
// A guest has 40 address bits, and 24 places on its bus for 8 layers each.
constexpr uint64_t kMostBytes = 896 * kGiB;
constexpr size_t kMostLayers = 192;

}  // namespace

void Hardware::Fit(const Limits& limits, std::vector<uint64_t> layers) {
  cores = std::min(static_cast<unsigned>(std::ceil(limits.cpus)), CoreCount());
  layer_bytes = std::move(layers);
  std::ranges::sort(layer_bytes, std::greater());
  layer_bytes.resize(RoundUp(layer_bytes.size(), kSlotStep), kLeastLayerDeviceBytes);
  const uint64_t usable =
      std::max(limits.memory_bytes, has_agent ? limits.output_bytes * kBytesForEachOfOutput : 0);
  const uint64_t mapped = usable + (dax ? std::reduce(layer_bytes.begin(), layer_bytes.end()) : 0);
  if (mapped > kMostBytes || layer_bytes.size() > kMostLayers) {
    Fail(ErrorKind::kUsage, "a VM can have {} layers, and {} of them and its memory together",
         kMostLayers, FormatSize(kMostBytes));
  }
  const uint64_t spare = has_agent ? kSpareBytes + mapped / kBytesForEachSpareByte : 0;
  ram_bytes = RoundUp(usable + spare, has_agent ? kRamStep : 2 * kMiB);
}

uint64_t Hardware::MostOutputBytes() const {
  return (ram_bytes - kSpareBytes) / kBytesForEachOfOutput;
}

}  // namespace dsec

#include "launcher/backends/vm/qemu/hardware.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/process.h"
#include "fs/client/layer_devices.h"

namespace dsec {
namespace {

// Memory for the guest's kernel, the agent, and a full VM's own services.
constexpr uint64_t kSpareBytes = 128 * kMiB;
// The kernel needs 64 bytes to describe each page of RAM or of a layer, and page tables besides.
constexpr uint64_t kMappedBytesPerSpareByte = 48;
// The agent holds both output streams of a command, and several copies while it sends the result.
constexpr uint64_t kRamPerOutputByte = 16;
constexpr uint64_t kRamStep = 256 * kMiB;
constexpr size_t kSlotStep = 4;
// A guest has 40 physical address bits, and 24 free PCI slots that hold 8 layers each.
constexpr uint64_t kMaxMappedBytes = 896 * kGiB;
constexpr size_t kMaxLayerSlots = 192;

}  // namespace

void Hardware::Fit(const Limits& limits, std::vector<uint64_t> layers) {
  cores = std::min(static_cast<unsigned>(std::ceil(limits.cpus)), CoreCount());
  layer_bytes = std::move(layers);
  std::ranges::sort(layer_bytes, std::greater());
  layer_bytes.resize(RoundUp(layer_bytes.size(), kSlotStep), kLeastLayerDeviceBytes);
  const uint64_t usable =
      std::max(limits.memory_bytes, has_agent ? limits.output_bytes * kRamPerOutputByte : 0);
  const uint64_t mapped = usable + (dax ? std::reduce(layer_bytes.begin(), layer_bytes.end()) : 0);
  if (mapped > kMaxMappedBytes || layer_bytes.size() > kMaxLayerSlots) {
    Fail(ErrorKind::kUsage,
         "a VM can have at most {} layers, and its layers and memory together can take at most {}",
         kMaxLayerSlots, FormatSize(kMaxMappedBytes));
  }
  const uint64_t spare = has_agent ? kSpareBytes + mapped / kMappedBytesPerSpareByte : 0;
  ram_bytes = RoundUp(usable + spare, has_agent ? kRamStep : 2 * kMiB);
}

uint64_t Hardware::MaxOutputBytes() const { return (ram_bytes - kSpareBytes) / kRamPerOutputByte; }

}  // namespace dsec

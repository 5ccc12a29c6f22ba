#include "launcher/backends/vm/guest/reclaim.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

// DAMON is set up through sysfs. The DAMON_RECLAIM module would be simpler, but in Debian's 6.12
// kernel it never tries to reclaim a page.
const Path kMonitors = "/sys/kernel/mm/damon/admin/kdamonds";
constexpr uint64_t kSampleMicroseconds = 500'000;
constexpr uint64_t kRoundMicroseconds = 5'000'000;
constexpr uint64_t kUnusedRounds = 4;
constexpr uint64_t kBusyMillisecondsInSecond = 100;

// Returns the start and end address of each range of RAM. Layers are mapped between the ranges.
std::vector<std::pair<uint64_t, uint64_t>> FindRam() {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  const std::string map = ReadFile("/proc/iomem");
  for (const std::string_view line : Split(map, '\n')) {
    if (line.starts_with(' ') || !line.ends_with(": System RAM")) continue;
    const auto number_at = [&](size_t at) {
      return std::stoull(std::string(line.substr(at)), nullptr, 16);
    };
    ranges.emplace_back(number_at(0), number_at(line.find('-') + 1) + 1);
  }
  return ranges;
}

void Set(const Path& file, uint64_t value) { WriteFile(file, std::to_string(value)); }

}  // namespace

void StartReclaiming() {
  if (!exists(kMonitors)) return;
  Set(kMonitors / "nr_kdamonds", 1);
  Set(kMonitors / "0/contexts/nr_contexts", 1);
  const Path context = kMonitors / "0/contexts/0";
  WriteFile(context / "operations", "paddr");
  Set(context / "monitoring_attrs/intervals/sample_us", kSampleMicroseconds);
  Set(context / "monitoring_attrs/intervals/aggr_us", kRoundMicroseconds);

  Set(context / "targets/nr_targets", 1);
  const Path regions = context / "targets/0/regions";
  const auto ram = FindRam();
  Set(regions / "nr_regions", ram.size());
  for (size_t i = 0; i < ram.size(); ++i) {
    Set(regions / std::to_string(i) / "start", ram[i].first);
    Set(regions / std::to_string(i) / "end", ram[i].second);
  }

  Set(context / "schemes/nr_schemes", 1);
  const Path scheme = context / "schemes/0";
  WriteFile(scheme / "action", "pageout");
  Set(scheme / "access_pattern/sz/max", UINT64_MAX);
  Set(scheme / "access_pattern/age/min", kUnusedRounds);
  Set(scheme / "access_pattern/age/max", UINT32_MAX);
  Set(scheme / "quotas/ms", kBusyMillisecondsInSecond);
  Set(scheme / "quotas/reset_interval_ms", 1000);
  Set(scheme / "quotas/weights/age_permil", 1);
  WriteFile(kMonitors / "0/state", "on");
}

}  // namespace dsec::guest

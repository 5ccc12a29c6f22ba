// Scans ten times the cache's size while also reading a small hot set, which should stay cached.
#include <sys/stat.h>

#include <thread>

#include "base/error.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

constexpr size_t kBound = 256 * kMiB;
constexpr size_t kFileSize = 128 * kKiB;

// Counts as du(1) does. Files may come and go meanwhile.
double DiskUse(const Path& directory) {
  double bytes = 0;
  for (const std::string& name : ListDirectory(directory)) {
    struct stat status{};
    if (stat((directory / name).c_str(), &status) == 0)
      bytes += 512 * static_cast<double>(status.st_blocks);
  }
  return bytes;
}

Sample SoakCache(Session& session, size_t bound) {
  const SeededLayer scanned{"base/scanned:1", 1, 10 * bound / kFileSize, kFileSize};
  const SeededLayer hot{"base/hot:1", 2, bound / 5 / kFileSize, kFileSize};
  // The hot set has its own store and server, whose traffic gives the hot set's misses.
  const TrialStore stores[] = {TrialStore(session.scratch()), TrialStore(session.scratch())};
  scanned.BuildInto(stores[0]);
  hot.BuildInto(stores[1]);
  session.Publish("scanned", stores[0].path());
  session.Publish("hot", stores[1].path());
  session.Settle();
  const Shape hot_shape = ParseShape("1ms,1G");
  Node node(session, session.Url(ParseShape("near"), "scanned"), Profiles::kIgnored,
            {{"DSEC_CACHE_SIZE", std::to_string(bound)}});

  double peak = 0;
  std::jthread watcher([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(Duration(2))) {
      BestEffort([&] { peak = std::max(peak, DiskUse(node.root() / "cache")); });
    }
  });
  const Clock::time_point start = Clock::now();
  double missed_bytes = 0;
  {
    const Mount scan_mount = node.MountTree(scanned.name);
    const Mount hot_mount =
        node.MountTree(hot.name, "store=\"" + session.Url(hot_shape, "hot") + "\"");
    for (size_t file = 0; file < hot.files; ++file) hot.MustRead(hot_mount.target(), file);
    missed_bytes = session
                       .CountTraffic(hot_shape,
                                     [&] {
                                       for (size_t file = 0; file < scanned.files; ++file) {
                                         scanned.MustRead(scan_mount.target(), file);
                                         hot.MustRead(hot_mount.target(), file % hot.files);
                                       }
                                       return Sample();
                                     })
                       .fetched_bytes;
  }
  Sample sample = node.Stop();
  watcher = {};
  sample.seconds = SecondsSince(start);
  sample.details = {{"peak_bytes", peak},
                    {"hot_hits", 1 - missed_bytes / static_cast<double>(scanned.files * kFileSize)},
                    {"written_ratio", sample.written_bytes / sample.fetched_bytes}};
  return sample;
}

}  // namespace

void AddCacheSoak(Plan& plan, Session& session, size_t divisor) {
  const size_t bound = kBound / divisor;
  plan.trials.push_back(
      {"cache", "scan", [&session, bound] { return SoakCache(session, bound); }, {}, true});
  const Words trial = {"cache/scan"};
  plan.figures.push_back(
      {"cache.disk",
       fmt::format("Peak disk use of a cache of {}, with ten times that read", FormatSize(bound)),
       trial,
       DetailAtMost("peak_bytes", 1.2 * static_cast<double>(bound) + 32 * kMiB, Unit::kBytes)});
  plan.figures.push_back(
      {"cache.hot", "Hits of a hot set of a fifth of that, read as often as the scan", trial,
       [](const std::vector<Sample>& sides) {
         return Verdict{sides[0].details.at("hot_hits"), 0.95, Unit::kShare, true};
       }});
  plan.figures.push_back({"cache.writes", "What the daemon wrote / what it fetched", trial,
                          DetailAtMost("written_ratio", 1.3, Unit::kRatio)});
}

}  // namespace dsec

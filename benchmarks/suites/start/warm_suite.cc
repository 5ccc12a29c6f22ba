// Measures reads and starts on a node that needs nothing from the store.
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/units.h"
#include "benchmarks/baselines/runc.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

// Short runs are noisy, so each of their samples is the median of this many.
constexpr int kRepeats = 7;
// Joining a cgroup is slower after an idle moment, and real starts do not come back to back.
constexpr Duration kIdleGap(50);

Sample MedianOfRepeats(const std::function<Sample()>& run) {
  run();
  Series series;
  for (int i = 0; i < kRepeats; ++i) series.samples.push_back(run());
  return series.Median();
}

// Reads on one thread, with the 128 KiB buffer of cat(1).
Sample ReadEveryFile(const Path& tree) {
  std::vector<char> buffer(128 * kKiB);
  uint64_t bytes = 0;
  const auto start = Clock::now();
  for (const auto& entry : std::filesystem::recursive_directory_iterator(tree)) {
    if (entry.is_symlink() || !entry.is_regular_file()) continue;
    const Fd file = Open(entry.path(), O_RDONLY);
    for (size_t got = buffer.size(); got == buffer.size(); bytes += got) {
      got = ReadUpTo(file.get(), buffer, entry.path().native());
    }
  }
  return {.seconds = SecondsSince(start), .details = {{"read_bytes", static_cast<double>(bytes)}}};
}

auto ReadAtMost(double limit) {
  return [limit](const std::vector<Sample>& sides) {
    const double ours = sides[0].details.at("read_bytes");
    const double theirs = sides[1].details.at("read_bytes");
    if (ours != theirs) Fail("one tree gave {} bytes and the other {}", ours, theirs);
    return AtMost(limit)(sides);
  };
}

Sample SecondPassOfPy(Workload& workload, const Path& tree) {
  const Chroot chroot(workload.session(), tree, Chroot::Writes::kToTmp);
  return MedianOfRepeats([&] { return chroot.Run(PyJob()); });
}

Sample SecondRead(Workload& /*workload*/, const Path& tree) {
  ReadEveryFile(tree);
  return ReadEveryFile(tree);
}

Sample FirstRead(Workload& /*workload*/, const Path& tree) { return ReadEveryFile(tree); }

using Pass = Sample (*)(Workload&, const Path& tree);

Sample OnFreshMount(Workload& workload, Pass pass) {
  Node& node = workload.methods().FullNode();
  const Mount mount = node.MountTree(workload.Environment());
  return pass(workload, mount.target());
}

Sample ReadSquashfs(Workload& workload) {
  const Path image = workload.Input("image.squashfs", [&](const Path& path) {
    Measure({{"mksquashfs", workload.Tree(), path, "-comp", "zstd", "-Xcompression-level", "3"}});
  });
  LoadIntoPageCache(image);
  const TemporaryDirectory target(workload.session().scratch());
  const Process daemon = Process::Spawn({"squashfuse_ll", "-f", image, target.path()});
  const Mount mount(target.path());
  AwaitFile(target.path() / "usr", "squashfuse_ll");
  return ReadEveryFile(target.path());
}

Sample MeasureStarts(const std::function<Sample()>& start) {
  return MedianOfRepeats([&] {
    std::this_thread::sleep_for(kIdleGap);
    return start();
  });
}

Sample StartOurs(Workload& workload) {
  const Node node(workload.session(), workload.Store(ParseShape("near")), Profiles::kUsed);
  return MeasureStarts([&] { return node.Run(workload.Environment(), TrueJob()); });
}

Sample StartRunc(Workload& workload) {
  const Runc runc(workload.session(), workload.Tree(), TrueJob(), Json::object());
  return MeasureStarts([&] { return runc.Run(); });
}

}  // namespace

void AddWarmSuite(Plan& plan, Workload& workload) {
  const auto add_passes = [&](const std::string& group, Pass pass) {
    plan.trials.push_back({group, "dsec", [&, pass] { return OnFreshMount(workload, pass); }});
    plan.trials.push_back({group, "native", [&, pass] { return pass(workload, workload.Tree()); }});
    return Words{group + "/dsec", group + "/native"};
  };
  plan.figures.push_back({"warm.py", "Second pass of py / native",
                          add_passes("py-again", SecondPassOfPy), AtMost(1.1)});
  plan.figures.push_back({"warm.read", "Second pass over every file / native",
                          add_passes("read-again", SecondRead), ReadAtMost(1.05)});

  plan.trials.push_back({"read", "dsec", [&] { return OnFreshMount(workload, FirstRead); }});
  plan.trials.push_back({"read",
                         "squashfuse",
                         [&] { return ReadSquashfs(workload); },
                         {"mksquashfs", "squashfuse_ll"}});
  plan.figures.push_back({"cached.read",
                          "First pass over every file, from a full cache / squashfuse_ll",
                          {"read/dsec", "read/squashfuse"},
                          ReadAtMost(0.7)});

  plan.trials.push_back({"true", "dsec", [&] { return StartOurs(workload); }});
  plan.trials.push_back({"true", "runc", [&] { return StartRunc(workload); }, {"runc"}});
  plan.figures.push_back(
      {"warm.start", "dsec run of true / runc run", {"true/dsec", "true/runc"}, AtMost(0.35)});
}

}  // namespace dsec

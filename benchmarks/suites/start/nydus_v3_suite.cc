// Compares cold starts with those of Nydus's v3 branch. The same shaped store acts as its registry.

#include <fcntl.h>
#include <cmath>
#include "base/text.h"
#include "benchmarks/baselines/http_client.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

constexpr const char* kV3Modes[] = {"fuse", "fanotify"};

// JSON is YAML too. Prefetch is limited to the blob that `nydus optimize` makes.
Path WriteV3Configuration(const Path& home, const Json& backend, bool prefetch) {
  MakeDirectories(home / "cache");
  const Json configuration = {
      {"backend", backend},
      {"cache", {{"type", "local"}, {"config", {{"dir", (home / "cache").native()}}}}},
      {"prefetch", {{"enable", prefetch}, {"threads", 10}, {"full", false}}}};
  WriteFile(home / "config.yaml", configuration.dump());
  return home / "config.yaml";
}

// Mounts `bootstrap` with a new daemon, and calls `use` with the tree.
void WithV3Mount(const std::string& mode, const Path& home, const Path& bootstrap,
                 const Words& flags, const std::function<void(const Path&)>& use) {
  MakeDirectories(home / "mount");
  Words command = {
      "nydus",        mode,           "--bootstrap", bootstrap, "--config",  home / "config.yaml",
      "--mountpoint", home / "mount", "--log-level", "error",   "--log-dir", home / "log"};
  command.insert(command.end(), flags.begin(), flags.end());
  const Process daemon = Process::Spawn(command, {.descriptors = {{1, 2}}});
  const Mount mount(home / "mount");
  AwaitFile(home / "mount/usr", "nydus");
  use(home / "mount");
}

Path BuildV3Image(Workload& workload) {
  return workload.Input("nydus-v3", [&](const Path& image) {
    MakeDirectories(image / "blobs");
    Measure({{"nydus", "build", "--log-level", "error", "--blob-dir", image / "blobs",
              "--bootstrap", image / "bootstrap", workload.Tree()}});
    Measure({{"zstd", image / "bootstrap"}});
  });
}

// Records one run of `job`, and makes an image whose first blob has what the job read, in order.
Path OptimizeV3Image(Workload& workload, const Job& job) {
  const Path plain = BuildV3Image(workload);
  return workload.Input("nydus-v3-" + job.name, [&](const Path& image) {
    MakeDirectories(image / "blobs");
    const TemporaryDirectory home(workload.session().scratch());
    const Path configuration = WriteV3Configuration(
        home.path(), {{"type", "local"}, {"config", {{"dir", (plain / "blobs").native()}}}}, false);
    const std::string api = "unix://" + (home.path() / "api").native();
    WithV3Mount("fuse", home.path(), plain / "bootstrap", {"--apiserver", api},
                [&](const Path& tree) {
                  Chroot(workload.session(), tree, Chroot::Writes::kToOverlay).Run(job);
                  Measure({{"nydus", "optimize", "--apiserver", api, "--parent-bootstrap",
                            plain / "bootstrap", "--bootstrap", image / "bootstrap", "--blob-dir",
                            image / "blobs", "--config", configuration}});
                });
    Measure({{"zstd", image / "bootstrap"}});
  });
}

Sample RunV3(Workload& workload, const std::string& mode, const Shape& shape, const Job& job,
             bool optimized) {
  Session& session = workload.session();
  const Path image = optimized ? OptimizeV3Image(workload, job) : BuildV3Image(workload);
  for (const Path& blobs : {BuildV3Image(workload) / "blobs", image / "blobs"}) {
    for (const std::string& blob : ListDirectory(blobs))
      session.Publish("v2/image/blobs/sha256:" + blob, blobs / blob);
  }
  const std::string name = workload.name() + "-" + image.filename().native();
  session.Publish(name, image / "bootstrap.zst");
  const TemporaryDirectory home(session.scratch());
  session.Publish(name + ".manifest",
                  workload.Input("manifest", [](const Path& file) { WriteFile(file, "{}"); }));
  const std::string url = session.Url(shape, name);
  WriteV3Configuration(
      home.path(),
      {{"type", "registry"},
       {"config", {{"host", Split(url, '/').at(2)}, {"repo", "image"}, {"insecure", true}}}},
      optimized);

  // As for DSec, the clock covers looking up the name, fetching the metadata, mounting, and the
  // job.
  return session.CountTraffic(shape, [&] {
    const auto start = Clock::now();
    Download(url + ".manifest", Open("/dev/null", O_WRONLY).get());
    Sample sample = Measure({.command = {"zstd", "-d", "-o", home.path() / "bootstrap"},
                             .feed = [&](int fd) { Download(url, fd); }});
    WithV3Mount(mode, home.path(), home.path() / "bootstrap", {}, [&](const Path& tree) {
      const Chroot chroot(session, tree, Chroot::Writes::kToOverlay);
      sample.Then(chroot.Run(job));
      sample.seconds = SecondsSince(start);
    });
    return sample;
  });
}

// The sides are ours, native, and Nydus's modes. Nothing can halve a time that is close to native.
Verdict AgainstBestMode(const std::vector<Sample>& sides) {
  const double best = std::min(sides[2].seconds, sides[3].seconds);
  return {sides[0].seconds / best, best > 1.1 * sides[1].seconds ? 0.5 : INFINITY};
}

}  // namespace

void AddNydusV3Suite(Plan& plan, Workload& workload, const std::vector<Job>& jobs) {
  for (const Shape& shape : ReferenceShapes()) {
    for (const Job& job : jobs) {
      for (const bool optimized : {false, true}) {
        const std::string group = GroupOf(job, shape);
        const std::string ours = optimized ? "profile" : "lazy";
        Words trials = {fmt::format("{}/{}", group, ours), group + "/native"};
        for (const char* mode : kV3Modes) {
          plan.trials.push_back({group,
                                 fmt::format("v3-{}{}", mode, optimized ? "-opt" : ""),
                                 [&workload, &shape, job, mode, optimized] {
                                   return RunV3(workload, mode, shape, job, optimized);
                                 },
                                 {"nydus", "zstd"}});
          trials.push_back(plan.trials.back().name());
        }
        plan.figures.push_back({fmt::format("v3.{}.{}.{}", ours, shape.name, job.name),
                                optimized ? "A second start / the best mode of Nydus v3, optimized"
                                          : "A first start / the best mode of Nydus v3",
                                trials, AgainstBestMode});
      }
    }
  }
}

}  // namespace dsec

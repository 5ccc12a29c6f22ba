// Compares cold starts with those of Nydus. The same shaped store acts as Nydus's registry.
#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/units.h"
#include "benchmarks/baselines/http_client.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

// Publishes a RAFS v6 image, and returns the key of its bootstrap. For prefetch, the files that
// `job` opens are listed in the image and lie at the front of its blob.
std::string PublishImage(Workload& workload, const Job& job, bool prefetch) {
  const std::string name = prefetch ? "nydus-" + job.name : "nydus";
  const Path image = workload.Input(name, [&](const Path& directory) {
    MakeDirectories(directory / "blobs");
    const std::string files = prefetch ? Join(workload.FilesOpenedBy(job), "\n") + "\n" : "";
    Measure(
        {.command = {"nydus-image", "create", "--fs-version", "6", "--compressor", "zstd",
                     "--prefetch-policy", prefetch ? "fs" : "none", "--bootstrap",
                     directory / "bootstrap", "--blob-dir", directory / "blobs", workload.Tree()},
         .feed = [&](int fd) { WriteAll(fd, files, "the list of files"); }});
    // A registry holds the bootstrap compressed.
    Measure({{"zstd", directory / "bootstrap"}});
  });
  for (const std::string& blob : ListDirectory(image / "blobs")) {
    workload.session().Publish("v2/image/blobs/sha256:" + blob, image / "blobs" / blob);
    LoadIntoPageCache(image / "blobs" / blob);
  }
  workload.session().Publish(name, image / "bootstrap.zst");
  return name;
}

// Returns the configuration that Nydus ships, but with `prefetch_all` off. Fetching the rest of the
// image in the background would only take cores and bandwidth from the job.
std::string Configuration(const std::string& url, const Path& cache, bool prefetch) {
  const Json registry = {{"scheme", "http"}, {"host", Split(url, '/').at(2)}, {"repo", "image"},
                         {"timeout", 5},     {"connect_timeout", 5},          {"retry_limit", 2}};
  return Json{{"device",
               {{"backend", {{"type", "registry"}, {"config", registry}}},
                {"cache", {{"type", "blobcache"}, {"config", {{"work_dir", cache.native()}}}}}}},
              {"mode", "direct"},
              {"digest_validate", false},
              {"iostats_files", false},
              {"enable_xattr", true},
              {"fs_prefetch",
               {{"enable", prefetch},
                {"threads_count", 8},
                {"merging_size", kMiB},
                {"prefetch_all", false}}}}
      .dump();
}

Sample RunNydus(Workload& workload, const Shape& shape, const Job& job, bool prefetch) {
  Session& session = workload.session();
  const std::string url = session.Url(shape, PublishImage(workload, job, prefetch));
  const TemporaryDirectory state(session.scratch());
  const Path& home = state.path();
  for (const char* name : {"mount", "cache"}) MakeDirectories(home / name);

  // Nydus's daemon is running before the clock starts, as dsecfsd is.
  Process daemon = Process::Spawn({"nydusd", "--apisock", "api", "--mountpoint", home / "mount",
                                   "--log-level", "error", "--rlimit-nofile", "0"},
                                  {.descriptors = {{1, 2}}, .directory = home});
  const Mount mount(home / "mount");
  AwaitFile(home / "api", "nydusd");
  const Json request = {{"source", (home / "bootstrap").native()},
                        {"fs_type", "rafs"},
                        {"config", Configuration(url, home / "cache", prefetch)}};

  return session.CountTraffic(shape, [&] {
    const auto start = Clock::now();
    Sample sample = Measure({.command = {"zstd", "-d", "-o", home / "bootstrap"},
                             .feed = [&](int fd) { Download(url, fd); }});
    PostJson(home / "api", "/api/v1/mount?mountpoint=/image", request.dump());
    {
      const Chroot chroot(session, home / "mount/image", Chroot::Writes::kToOverlay);
      sample.Then(chroot.Run(job));
      sample.seconds = SecondsSince(start);
    }
    daemon.Signal(SIGKILL);
    return sample.Beside(Reap(daemon));
  });
}

}  // namespace

void AddNydusSuite(Plan& plan, Workload& workload) {
  for (const Shape& shape : ReferenceShapes()) {
    for (const Job& job : ReferenceJobs()) {
      for (const bool prefetch : {false, true}) {
        const std::string group = GroupOf(job, shape);
        const std::string ours = prefetch ? "profile" : "lazy";
        plan.trials.push_back({group,
                               prefetch ? "nydus-prefetch" : "nydus",
                               [&, prefetch] { return RunNydus(workload, shape, job, prefetch); },
                               {"nydusd", "nydus-image", "zstd"}});
        plan.figures.push_back(
            {fmt::format("nydus.{}.{}.{}", ours, shape.name, job.name),
             prefetch ? "With a profile / Nydus with prefetch" : "No profile / Nydus",
             {fmt::format("{}/{}", group, ours), plan.trials.back().name()},
             AtMost(0.7)});
      }
    }
  }
}

}  // namespace dsec

// Measures importing a list of Dockerfiles against building them with Buildah alone.
#include "base/text.h"
#include "base/thread_pool.h"
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/tasks/suites.h"

namespace dsec {
namespace {

constexpr size_t kGeneratedTasks = 30;
constexpr size_t kBuildsAtOnce = 4;

// Each copies in some files of its own, and compiles Python's library into a folder of its own, as
// installing packages would.
Words GenerateTasks(Workload& workload, const std::string& base) {
  Words directories;
  for (size_t task = 0; task < kGeneratedTasks; ++task) {
    const Path directory = workload.session().NewDirectory();
    WriteFile(directory / "data", SeededBytes(task, 100 * kKiB));
    WriteFile(
        directory / "Dockerfile",
        fmt::format(
            "FROM {}\nWORKDIR /task/{}\nCOPY data .\n"
            "RUN cp -r /usr/lib/python3/dist-packages/_pytest . && python3 -m compileall -q .\n",
            base, task));
    directories.push_back(directory);
  }
  return directories;
}

// Both sides start with the base in the form that they keep it: a layer, or an OCI layout.
Sample ImportTasks(Workload& workload, const TaskSet& tasks) {
  const TrialStore store(workload.session().scratch());
  store.Build("base/tasks:1", workload.tar());
  std::string list;
  for (size_t i = 0; i < tasks.directories.size(); ++i)
    list += fmt::format("dockerfile:{} env/task-{}:1\n", tasks.directories[i], i);
  Launch launch = store.Command({"mkdsec-layer", "import", "--from-file=-",
                                 fmt::format("--jobs={}", kBuildsAtOnce),
                                 fmt::format("--build-context={}=base/tasks:1", tasks.base)});
  launch.feed = [&](int fd) { WriteAll(fd, list, "the list"); };
  workload.session().Settle();
  Sample sample = Measure(launch);
  sample.details["stored_bytes"] = BytesUnder(store.path());
  return sample;
}

Sample BuildTasks(Workload& workload, const TaskSet& tasks) {
  const TemporaryDirectory scratch(workload.session().scratch());
  const auto buildah = [&](Words command) {
    command.insert(command.begin(), {"buildah", "--root", scratch.path() / "storage", "--runroot",
                                     scratch.path() / "run"});
    return std::string(Trim(OutputOf({command})));
  };
  const std::string image = "localhost/base:1";
  const Path layout = scratch.path() / "layout";

  Measure({{Program("mkdsec-layer"), "export", workload.Environment(), "oci:" + layout.native(),
            "--store", workload.store()}});
  workload.session().Settle();
  const Clock::time_point start = Clock::now();
  buildah({"tag", buildah({"pull", "--quiet", "oci:" + layout.native()}), image});
  ParallelFor(tasks.directories.size(), kBuildsAtOnce, [&](size_t i) {
    buildah({"build", "--layers", "--format=docker", "--network=host",
             fmt::format("--tag=task-{}", i),
             fmt::format("--build-context={}=container-image://{}", tasks.base, image),
             tasks.directories[i]});
  });
  Sample sample{.seconds = SecondsSince(start)};
  // A layout holds each compressed blob once, as a registry does.
  const Path pushed = scratch.path() / "pushed";
  for (size_t i = 0; i < tasks.directories.size(); ++i)
    buildah({"push", fmt::format("task-{}", i), fmt::format("oci:{}:{}", pushed.native(), i)});
  sample.details["stored_bytes"] = BytesUnder(pushed / "blobs");
  return sample;
}

}  // namespace

void AddDockerfileSuite(Plan& plan, Workload& workload, const TaskSet& given) {
  TaskSet tasks = given;
  if (tasks.directories.empty()) tasks.directories = GenerateTasks(workload, tasks.base);
  plan.trials.insert(plan.trials.end(),
                     {{"dockerfiles",
                       "import",
                       [&workload, tasks] { return ImportTasks(workload, tasks); },
                       {"buildah"}},
                      {"dockerfiles",
                       "buildah",
                       [&workload, tasks] { return BuildTasks(workload, tasks); },
                       {"buildah"}}});
  const Words both = {"dockerfiles/import", "dockerfiles/buildah"};
  plan.figures.push_back(
      {"dockerfiles.time", "Import the list / build it with Buildah alone", both, AtMost(1.2)});
  plan.figures.push_back({"dockerfiles.size", "The store / the images' compressed blobs", both,
                          DetailRatioAtMost("stored_bytes", 1.0 / 3)});
}

}  // namespace dsec

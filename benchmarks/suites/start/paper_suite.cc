// The two experiments of arXiv 2609.22978, scaled to one machine. The paper's results are the
// targets.
#include <fmt/core.h>
#include <sys/mount.h>

#include <deque>

#include "benchmarks/baselines/archives.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

constexpr size_t kPaperSandboxes = 8;

std::vector<Job> MixedJobs() {
  std::vector<Job> kinds = ReferenceJobs();
  kinds.push_back(GitJob());
  std::vector<Job> jobs;
  while (jobs.size() < kPaperSandboxes) jobs.push_back(kinds[jobs.size() % kinds.size()]);
  return jobs;
}

// A workspace or a toolkit, taken out of the reference image.
struct Part {
  std::string kind;
  std::string directory;
  std::string patterns;
};

const std::vector<Part>& Parts() {
  static const std::vector<Part> parts = {
      {"workspace", "workspace", "usr/lib/python3/dist-packages/*"},
      {"toolkit", "opt/toolkit", "usr/bin/node usr/lib/*/libnode.so.*"}};
  return parts;
}

// The task uses both parts: the toolkit's node runs Python, which imports the workspace's packages.
Job Task() {
  const std::string script =
      "child_process.execFileSync('python3', ['-c', 'import numpy,pytest; print(numpy.__file__)'], "
      "{stdio: 'inherit'})";
  return {"task",
          {"env", "LD_LIBRARY_PATH=/opt/toolkit", "PYTHONPATH=/workspace", "/opt/toolkit/node",
           "-e", script},
          "/workspace/numpy/__init__.py\n"};
}

Path TarOf(Workload& workload, const Part& part) {
  return workload.Input(part.kind + ".tar", [&](const Path& tar) {
    const TemporaryDirectory tree(workload.session().scratch());
    const Path root = tree.path() / "root";
    MakeDirectories(root / part.directory);
    Measure(
        {.command = {"sh", "-c", R"(cp -a $1 "$2")", "sh", part.patterns, root / part.directory},
         .directory = workload.Tree()});
    MakeTar(root, tar);
  });
}

// Returns the image without the parts. If the base had them too, the node would find their chunks
// in its cache.
Path TarOfBase(Workload& workload) {
  return workload.Input("rest.tar", [&](const Path& tar) {
    const Chroot rest(workload.session(), workload.Tree(), Chroot::Writes::kToOverlay);
    for (const Part& part : Parts()) rest.Run({"remove", {"sh", "-c", "rm -r " + part.patterns}});
    const TemporaryDirectory view(workload.session().scratch());
    // Unlike the chroot, a bind of its root has no /proc and /dev mounted.
    const Mount bare(rest.root(), view.path(), "", MS_BIND);
    MakeTar(view.path(), tar);
  });
}

Job WarmUp() { return {"warm-up", {"python3", "-c", "import json,asyncio"}}; }

// In this trial and in its baseline, the node already has the base, and the base's pages are hot.
Sample RunWithLayers(Workload& workload, const Shape& shape) {
  // Build the reference image first, so that it never reuses these layers' chunks.
  workload.Environment();
  const std::string base = workload.Layer("base/rest:1", TarOfBase(workload));
  std::string environment = base;
  for (const Part& part : Parts()) {
    environment += "," + workload.Layer(part.kind + "/paper:1", TarOf(workload, part));
  }
  Node node(workload.session(), workload.Store(shape), Profiles::kIgnored);
  node.Prefetch(base);
  node.Run(base, WarmUp());
  return workload.session().CountTraffic(shape, [&] {
    Sample sample =
        MeasureTogether(kPaperSandboxes, [&](size_t) { return node.Run(environment, Task()); });
    return sample.Beside(node.Stop());
  });
}

Sample RunWithArchives(Workload& workload, const Shape& shape) {
  Session& session = workload.session();
  Words urls;
  for (const Part& part : Parts()) {
    const std::string name = fmt::format("{}.{}", part.kind, kTarGz);
    session.Publish(name, workload.Input(name, [&](const Path& archive) {
      Compress(TarOf(workload, part), kTarGz, archive);
    }));
    urls.push_back(session.Url(shape, name));
  }
  Chroot(session, workload.Tree(), Chroot::Writes::kToTmp).Run(WarmUp());
  std::deque<Chroot> sandboxes;
  while (sandboxes.size() < kPaperSandboxes) {
    sandboxes.emplace_back(session, workload.Tree(), Chroot::Writes::kToOverlay);
  }
  return session.CountTraffic(shape, [&] {
    return MeasureTogether(kPaperSandboxes, [&](size_t i) {
      Sample sample;
      for (const std::string& url : urls) sample.Then(Pull(url, sandboxes[i].root()));
      return sample.Then(sandboxes[i].Run(Task()));
    });
  });
}

// Returns a judge that requires the first trial's `quantity` to be at least `limit` times the
// second trial's.
auto AtLeast(double limit, double Sample::* quantity) {
  return [=](const std::vector<Sample>& sides) {
    return Verdict{sides[0].*quantity / sides[1].*quantity, limit, Unit::kRatio, true};
  };
}

}  // namespace

void AddPaperSuite(Plan& plan, Workload& workload) {
  // The paper's store is on the cluster's own network.
  const Shape near = ParseShape("near");
  StartMethods& methods = workload.methods();
  plan.trials.insert(
      plan.trials.end(),
      {
          {"mixed", "lazy", [=, &methods] { return methods.Lazy(near, MixedJobs()); }},
          {"mixed", kTarGz, [=, &methods] { return methods.Pulled(kTarGz, near, MixedJobs()); }},
          {"task", "layers", [=, &workload] { return RunWithLayers(workload, near); }},
          {"task", kTarGz, [=, &workload] { return RunWithArchives(workload, near); }},
      });
  const Words burst = {"mixed/tar.gz", "mixed/lazy"};
  const Words layers = {"task/tar.gz", "task/layers"};
  const auto saved = [](const std::vector<Sample>& sides) {
    return Verdict{1 - sides[1].written_bytes / sides[0].written_bytes, 0.57, Unit::kShare, true};
  };
  plan.figures.insert(
      plan.figures.end(),
      {
          {"paper.burst.time", "A burst of mixed jobs: full pull / lazy", burst,
           AtLeast(1.71, &Sample::seconds)},
          {"paper.burst.writes", "Disk writes that lazy loading saves there", burst, saved},
          {"paper.layers.time", "Workspace and toolkit: tar.gz in each sandbox / layers", layers,
           AtLeast(1.76, &Sample::seconds)},
          {"paper.layers.writes", "Disk writes there: tar.gz / layers", layers,
           AtLeast(5.5, &Sample::written_bytes)},
      });
}

}  // namespace dsec

// Measures Docker on DSec's snapshotter against Docker on its own.
#include "benchmarks/baselines/docker.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/engines/suites.h"

namespace dsec {
namespace {

using Samples = std::vector<Sample>;

constexpr int kWarmRuns = 7;
constexpr int kWarmPairs = 31;
constexpr size_t kTaskImages = 20;
constexpr double kEngineSlack = 0.3;

// Without a node, the detail "warm_seconds" is the time of later runs.
Sample RunCold(Workload& workload, const Node* node, const Shape& shape) {
  const Job& job = workload.jobs().front();
  const std::string image = ServeAsImage(workload, workload.Environment(), "whole", shape);
  const Docker docker(workload.session(), node);
  Sample sample = workload.session().CountTraffic(shape, [&] { return docker.Run(image, job); });
  if (node != nullptr) return sample;
  workload.session().Settle();
  sample.details["warm_seconds"] = TimeEach(kWarmRuns, {}, [&] { docker.Run(image, job); }).seconds;
  return sample;
}

Sample RunOnDsec(Workload& workload, const Shape& shape) {
  workload.RecordProfiles();
  const Node node(workload.session(), workload.Store(shape), Profiles::kUsed);
  return RunCold(workload, &node, shape);
}

// The engines differ by less than the machine's speed drifts in a few seconds, so they take turns.
// The time is DSec's, and the detail "ratio" is the median over the pairs.
Sample RunWarmInTurns(Workload& workload) {
  const Job& job = workload.jobs().front();
  const Shape near = ParseShape("near");
  const std::string image = ServeAsImage(workload, workload.Environment(), "whole", near);
  workload.RecordProfiles();
  const Node node(workload.session(), workload.Store(near), Profiles::kUsed);
  const Docker ours(workload.session(), &node);
  const Docker theirs(workload.session(), nullptr);
  for (const Docker* docker : {&ours, &theirs}) docker->Run(image, job);
  workload.session().Settle();
  std::vector<double> times;
  std::vector<double> ratios;
  for (int pair = 0; pair < kWarmPairs; ++pair) {
    times.push_back(ours.Run(image, job).seconds);
    ratios.push_back(times.back() / theirs.Run(image, job).seconds);
  }
  return {.seconds = Median(times), .details = {{"ratio", Median(ratios)}}};
}

// Counts each file once, and enters no mount.
double DiskUsedBy(const Words& directories) {
  Words command = {"du", "--summarize", "--total", "--one-file-system", "--block-size=1"};
  command.insert(command.end(), directories.begin(), directories.end());
  const std::string sizes = OutputOf({command});
  return std::stod(sizes.substr(sizes.rfind('\n', sizes.size() - 2) + 1));
}

// Each task adds 2 MiB of its own to the image, of which its job reads a tenth.
Sample RunTaskImages(Workload& workload, bool on_dsec) {
  const Shape near = ParseShape("near");
  std::optional<Node> node;
  if (on_dsec) node.emplace(workload.session(), workload.Store(near), Profiles::kUsed);
  std::optional<Docker> docker(std::in_place, workload.session(), node ? &*node : nullptr);
  Sample sample;
  for (size_t task = 0; task < kTaskImages; ++task) {
    const auto file = [task](size_t i) {
      return std::pair(fmt::format("task/{}", i), SeededBytes(task * 100 + i, 200 * kKiB));
    };
    const std::string layer = workload.Layer(fmt::format("workspace/docker-{}:1", task), "-",
                                             [&](int fd) { WriteFiles(10, file, fd); });
    Job job = PyJob();
    job.command.back() += "; open('/task/0', 'rb').read()";
    sample.Then(docker->Run(
        ServeAsImage(workload, workload.Environment() + "," + layer, std::to_string(task), near),
        job));
  }
  double& used = sample.details["disk_bytes"] = DiskUsedBy({docker->directory()});
  docker.reset();
  if (node) {
    node->Stop();
    used += DiskUsedBy({node->root()});
  }
  return sample;
}

}  // namespace

std::string ServeAsImage(Workload& workload, const std::string& environment, const std::string& tag,
                         const Shape& shape) {
  Session& session = workload.session();
  const Path layout = workload.store().native() + ".images";
  const std::string repository = "v2/" + workload.name();
  if (!exists(session.scratch() / "served" / repository / "manifests" / tag)) {
    const Json exported = Json::parse(OutputOf(
        {{Program("mkdsec-layer"), "export", environment,
          fmt::format("oci:{}:{}", layout.native(), tag), "--json", "--store", workload.store()}}));
    const Path blobs = layout / "blobs/sha256";
    for (const std::string& hex : ListDirectory(blobs))
      session.Publish(fmt::format("{}/blobs/sha256:{}", repository, hex), blobs / hex);
    const auto digest = exported.at("digest").get<std::string>();
    for (const std::string& name : {digest, tag}) {
      session.Publish(fmt::format("{}/manifests/{}", repository, name),
                      blobs / digest.substr(digest.find(':') + 1));
    }
    session.Settle();
  }
  return session.Url(shape, workload.name() + ":" + tag).substr(std::string_view("http://").size());
}

void AddDockerSuite(Plan& plan, Workload& workload, double far_limit) {
  const Job& job = workload.jobs().front();
  const Shape& far = ReferenceShapes().back();
  const std::string overlayfs = GroupOf(job, far) + "/overlayfs";
  const std::string ours = GroupOf(job, far) + "/docker";
  for (const Shape& shape : ReferenceShapes()) {
    const std::string group = GroupOf(job, shape);
    plan.trials.insert(
        plan.trials.end(),
        {{group, "native", [&] { return workload.methods().Native({job}); }},
         {group, "profile", [&] { return workload.methods().Profiled(shape, {job}); }},
         {group, "docker", [&] { return RunOnDsec(workload, shape); },
          Docker::RequiredPrograms()}});
    plan.figures.push_back(
        {fmt::format("docker.cold.{}.{}", shape.name, job.name),
         "docker run on a cold node; unpacked, plus what dsec run adds to native, plus 0.3 s",
         {group + "/docker", overlayfs, group + "/profile", group + "/native"},
         [](const Samples& sides) {
           const double limit = sides[1].details.at("warm_seconds") + sides[2].seconds -
                                sides[3].seconds + kEngineSlack;
           return Verdict{sides[0].seconds, limit, Unit::kSeconds};
         }});
  }
  plan.trials.push_back({GroupOf(job, far), "overlayfs",
                         [&] { return RunCold(workload, nullptr, far); },
                         Docker::RequiredPrograms()});
  plan.figures.push_back({"docker.pull." + job.name,
                          "That, on the far store / the overlayfs snapshotter",
                          {ours, overlayfs},
                          AtMost(far_limit)});
  plan.trials.push_back({job.name + "/warm", "docker", [&] { return RunWarmInTurns(workload); },
                         Docker::RequiredPrograms()});
  plan.figures.push_back(
      {"docker.warm." + job.name,
       "docker run of a warm image / the overlayfs snapshotter",
       {job.name + "/warm/docker"},
       [](const Samples& sides) { return Verdict{sides[0].details.at("ratio"), 1.05}; }});
}

void AddDockerDiskSuite(Plan& plan, Workload& workload) {
  for (const bool on_dsec : {true, false}) {
    plan.trials.push_back({"docker-tasks", on_dsec ? "dsec" : "overlayfs",
                           [&, on_dsec] { return RunTaskImages(workload, on_dsec); },
                           Docker::RequiredPrograms(), /*once=*/true});
  }
  plan.figures.push_back(
      {"docker.disk",
       "Disk used after one job on each of 20 task images / the overlayfs snapshotter",
       {"docker-tasks/dsec", "docker-tasks/overlayfs"},
       DetailRatioAtMost("disk_bytes", 0.1)});
}

}  // namespace dsec

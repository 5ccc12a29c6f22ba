// Measures Harbor's trials on DSec against those on its Docker environment.
#include "benchmarks/baselines/docker.h"
#include "benchmarks/harness/server.h"
#include "benchmarks/suites/engines/suites.h"

namespace dsec {
namespace {

constexpr size_t kHarborTrials = 32;

double SecondsOf(const std::string& time) {
  std::tm parts{};
  const char* fraction = strptime(time.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (fraction == nullptr) Fail("Harbor reports the time '{}', which cannot be read", time);
  return static_cast<double>(timegm(&parts)) + std::strtod(fraction, nullptr);
}

// Harbor's oracle runs the solution, in place of a model. The sample's time is a trial's mean.
Sample RunHarbor(const Session& session, Launch launch, const std::string& environment,
                 const std::string& image) {
  const Path task = session.NewDirectory() / "task";
  const Path jobs = session.NewDirectory();
  for (const char* folder : {"environment", "solution", "tests"}) MakeDirectories(task / folder);
  WriteFile(task / "instruction.md", "Make the file /solved.\n");
  WriteFile(task / "task.toml",
            fmt::format("[environment]\ndocker_image = {}\n", Json(image).dump()));
  WriteFile(task / "solution/solve.sh", "#!/bin/bash\ntouch /solved\n");
  WriteFile(task / "tests/test.sh", "#!/bin/bash\nls /solved | wc -l >/logs/verifier/reward.txt\n");
  const std::string count = std::to_string(kHarborTrials);
  launch.command = {"harbor",     "run",       "--path",       task,  "--agent",        "oracle",
                    "--env",      environment, "--n-attempts", count, "--n-concurrent", count,
                    "--jobs-dir", jobs,        "--job-name",   "job", "--quiet",        "--yes"};
  launch.variables.insert({{"HARBOR_TELEMETRY", "0"},
                           {"LITELLM_LOCAL_MODEL_COST_MAP", "True"},
                           {"HF_HUB_OFFLINE", "1"},
                           {"HOME", jobs}});
  Measure(launch);
  Sample sample;
  size_t solved = 0;
  for (const std::string& name : ListDirectory(jobs / "job")) {
    if (!name.starts_with("task__")) continue;
    Json result = Json::parse(ReadFile(jobs / "job" / name / "result.json"));
    solved += result["verifier_result"]["rewards"]["reward"] == 1 ? 1 : 0;
    sample.seconds +=
        (SecondsOf(result.at("finished_at")) - SecondsOf(result.at("started_at"))) / kHarborTrials;
  }
  if (solved != kHarborTrials)
    Fail("only {} of Harbor's {} trials got their reward", solved, kHarborTrials);
  return sample;
}

Sample RunHarborOnDsec(Workload& workload) {
  const Node node(workload.session(), workload.store(), Profiles::kUsed);
  const std::string environment = "env/harbor:1";
  Measure(node.Command({"mkdsec-layer", "compose", environment, workload.Environment()}));
  const std::string token = RandomHex(16);
  const Server server(workload.session(), node, {}, token);
  node.Run(environment, TrueJob());
  Launch launch = node.Command({"dsec"});
  launch.variables["DSEC_TOKEN"] = token;
  return RunHarbor(workload.session(), launch, "dsec.harbor:DsecEnvironment", environment);
}

Sample RunHarborOnDocker(Workload& workload) {
  const std::string image =
      ServeAsImage(workload, workload.Environment(), "whole", ParseShape("near"));
  const Docker docker(workload.session(), nullptr);
  docker.Run(image, TrueJob());
  return RunHarbor(workload.session(), docker.Command({}), "docker", image);
}

}  // namespace

void AddHarborSuite(Plan& plan, Workload& workload) {
  plan.trials.insert(
      plan.trials.end(),
      {{"harbor", "dsec", [&] { return RunHarborOnDsec(workload); }, {"harbor"}},
       {"harbor", "docker", [&] { return RunHarborOnDocker(workload); }, {"harbor", "dockerd"}}});
  plan.figures.push_back({"harbor.trial",
                          "A trial of a trivial task, 32 at once / Harbor's Docker environment",
                          {"harbor/dsec", "harbor/docker"},
                          AtMost(0.3)});
}

}  // namespace dsec

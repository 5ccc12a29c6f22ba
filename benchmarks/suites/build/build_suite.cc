// Compares building a layer with merely compressing or unpacking its tar.
#include "base/units.h"
#include "benchmarks/baselines/archives.h"
#include "benchmarks/harness/trial_store.h"
#include "benchmarks/suites/build/suites.h"

namespace dsec {
namespace {

// Runs the command that `command_for` gives for an output path, and measures that output too.
Sample MeasureOutput(Workload& workload, const std::function<Launch(const Path&)>& command_for) {
  const TemporaryDirectory directory(workload.session().scratch());
  const Path output = directory.path() / "output";
  MakeDirectories(output);
  Sample sample = Measure(command_for(output));
  sample.details["stored_bytes"] = BytesUnder(output);
  return sample;
}

Sample MeasureUnpacking(Workload& workload) {
  const Path archive = workload.Archive(kTarGz);
  LoadIntoPageCache(archive);
  const TemporaryDirectory tree(workload.session().scratch());
  return Measure({{"tar", "-xzf", archive, "-C", tree.path()}});
}

}  // namespace

Sample MeasureBuild(Workload& workload, const Path& source) {
  if (is_regular_file(source)) LoadIntoPageCache(source);
  return MeasureOutput(
      workload, [&](const Path& store) { return BuildCommand(store, "base/dev:1", source); });
}

void AddBuildSuite(Plan& plan, Workload& workload) {
  const auto compress = [&](const Path& output) {
    LoadIntoPageCache(workload.tar());
    return Launch{{"zstd", "-3", "-T2", workload.tar(), "-o", output / "image.tar.zst"}};
  };
  plan.trials.push_back(
      {"tar", "mkdsec-layer", [&] { return MeasureBuild(workload, workload.tar()); }});
  plan.trials.push_back(
      {"tar", "zstd", [&, compress] { return MeasureOutput(workload, compress); }, {"zstd"}});
  plan.trials.push_back(
      {"gzip", "mkdsec-layer", [&] { return MeasureBuild(workload, workload.Archive(kTarGz)); }});
  plan.trials.push_back({"gzip", "tar", [&] { return MeasureUnpacking(workload); }});

  const Words both = {"tar/mkdsec-layer", "tar/zstd"};
  plan.figures.push_back(
      {"build.time", "Build from the plain tar / zstd -3 -T2", both, AtMost(1.3)});
  plan.figures.push_back(
      {"build.size", "The whole store / zstd's output", both, [](const std::vector<Sample>& sides) {
         return Verdict{sides[0].details.at("stored_bytes") / sides[1].details.at("stored_bytes"),
                        1.25};
       }});
  plan.figures.push_back(
      {"build.memory", "The build's peak memory", {both[0]}, [](const std::vector<Sample>& sides) {
         return Verdict{sides[0].memory_bytes, 256 * kMiB, Unit::kBytes};
       }});
  plan.figures.push_back({"build.gzip",
                          "Build from the tar.gz / tar -xzf",
                          {"gzip/mkdsec-layer", "gzip/tar"},
                          AtMost(0.6)});
}

}  // namespace dsec

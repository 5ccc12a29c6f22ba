// Measures one cold read of a large file that does not compress, such as a model's weights.
#include <fcntl.h>

#include "benchmarks/baselines/http_client.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

constexpr size_t kWeightsBytes = 1'000'000'000;

Path WeightsDirectory(Workload& workload) {
  return workload.Input("weights", [](const Path& directory) {
    MakeDirectories(directory);
    WriteFile(directory / "weights", SeededBytes(1, kWeightsBytes));
  });
}

Sample ReadWeights(Workload& workload, const Shape& shape) {
  const std::string layer = workload.Layer("toolkit/weights:1", WeightsDirectory(workload));
  Node node(workload.session(), workload.Store(shape), Profiles::kUsed);
  return workload.session().CountTraffic(shape, [&] {
    std::vector<char> buffer(kMiB);
    const auto start = Clock::now();
    Sample sample;
    {
      const Mount mount = node.MountTree(layer);
      const Fd file = Open(mount.target() / "weights", O_RDONLY);
      size_t total = 0;
      while (const size_t count = ReadUpTo(file.get(), buffer, "the weights")) total += count;
      if (total != kWeightsBytes) Fail("the weights have {} bytes", total);
      sample.seconds = SecondsSince(start);
    }
    return sample.Beside(node.Stop());
  });
}

Sample DownloadWeights(Workload& workload, const Shape& shape) {
  Session& session = workload.session();
  LoadIntoPageCache(WeightsDirectory(workload) / "weights");
  session.Publish("weights", WeightsDirectory(workload) / "weights");
  const TemporaryDirectory target(session.scratch());
  return session.CountTraffic(shape, [&] {
    const auto start = Clock::now();
    Download(session.Url(shape, "weights"),
             Open(target.path() / "weights", O_WRONLY | O_CREAT, 0600).get());
    return Sample{.seconds = SecondsSince(start)};
  });
}

}  // namespace

void AddWeightsSuite(Plan& plan, Workload& workload) {
  const Shape& near = ReferenceShapes().front();
  const Shape& far = ReferenceShapes().back();
  plan.trials.insert(plan.trials.end(),
                     {{"weights-near", "dsec", [&] { return ReadWeights(workload, near); }},
                      {"weights-near", "download", [&] { return DownloadWeights(workload, near); }},
                      {"weights-far", "dsec", [&] { return ReadWeights(workload, far); }}});
  plan.figures.push_back({"weights.near",
                          "A cold read of 1 GB / downloading it to a file",
                          {"weights-near/dsec", "weights-near/download"},
                          AtMost(1.5)});
  plan.figures.push_back({"weights.far",
                          "That read's throughput / the far link's bandwidth",
                          {"weights-far/dsec"},
                          [&](const std::vector<Sample>& sides) {
                            return Verdict{kWeightsBytes / sides[0].seconds / far.bytes_per_second,
                                           0.9, Unit::kShare, /*at_least=*/true};
                          }});
}

}  // namespace dsec

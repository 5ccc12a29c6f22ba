// Measures cold starts of a new version that has never run, and of an image ten times the size.
#include <fmt/core.h>

#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

Sample RunNextVersion(Workload& workload, const Shape& shape, const Job& job) {
  workload.RecordProfiles();
  const std::string next = workload.Layer("base/dev:2", "-", workload.Version(1));
  return workload.methods().Cold(next, shape, {job});
}

std::string Tenfold(Workload& workload) {
  // Build the reference image first, so that it never reuses this image's chunks.
  workload.Environment();
  return workload.Layer("base/tenfold:1", "-", [&](int fd) { WriteTenfold(workload.tar(), fd); });
}

Sample RunTenfold(Workload& workload, const Shape& shape, const Job& job) {
  workload.RecordProfiles(Tenfold(workload));
  return workload.methods().Cold(Tenfold(workload), shape, {job});
}

}  // namespace

void AddVariantSuite(Plan& plan, Workload& workload) {
  for (const Shape& shape : ReferenceShapes()) {
    const auto growth = [&](const std::vector<Sample>& sides) {
      const double more_metadata = workload.SizesOf(Tenfold(workload)).metadata_bytes -
                                   workload.SizesOf(workload.Environment()).metadata_bytes;
      return Verdict{sides[0].seconds - sides[1].seconds, more_metadata / shape.bytes_per_second,
                     Unit::kSeconds};
    };
    for (const Job& job : ReferenceJobs()) {
      const std::string group = GroupOf(job, shape);
      plan.trials.push_back({group, "next", [&] { return RunNextVersion(workload, shape, job); }});
      plan.trials.push_back({group, "tenfold", [&] { return RunTenfold(workload, shape, job); }});
      plan.figures.push_back({fmt::format("next.{}.{}", shape.name, job.name),
                              "A next version that never ran / the profiled one",
                              {group + "/next", group + "/profile"},
                              AtMost(1.25)});
      plan.figures.push_back({fmt::format("tenfold.{}.{}", shape.name, job.name),
                              "Time added by ten times the image; its added metadata's transfer",
                              {group + "/tenfold", group + "/profile"},
                              growth});
    }
  }
}

}  // namespace dsec

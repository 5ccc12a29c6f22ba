// Compares each job on a cold node with running it natively and with pulling the image first.
#include <fmt/core.h>

#include <algorithm>

#include "benchmarks/baselines/archives.h"
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

using Sides = std::vector<Sample>;

void AddLazyFigures(Plan& plan, Workload& workload) {
  const auto sizes = [&] { return workload.SizesOf(workload.Environment()); };
  const std::string lazy = "py/near/lazy";
  plan.figures.push_back(
      {"cold.bytes", "What that fetches / the stored size", {lazy}, [=](const Sides& sides) {
         return Verdict{sides[0].fetched_bytes / sizes().stored_bytes, 0.15, Unit::kShare};
       }});
  plan.figures.push_back({"cold.writes",
                          "What that writes to disk / the unpacked size",
                          {lazy},
                          [=](const Sides& sides) {
                            return Verdict{sides[0].written_bytes / sizes().unpacked_bytes, 0.10,
                                           Unit::kShare};
                          }});
}

void AddJobFigures(Plan& plan, Workload& workload, const std::string& job) {
  const auto near = [&](const char* method) { return fmt::format("{}/near/{}", job, method); };
  const auto far = [&](const char* method) { return fmt::format("{}/far/{}", job, method); };
  // The bytes that the job reads come from a first run, in which nothing else reads.
  const auto bytes = [&](const Sides& sides) {
    const double metadata = workload.SizesOf(workload.Environment()).metadata_bytes;
    return Verdict{sides[0].fetched_bytes, 1.3 * sides[1].details.at("touched_bytes") + metadata,
                   Unit::kBytes};
  };
  const auto overhead = [](const Sides& sides) {
    const double native = sides[2].seconds;
    return Verdict{sides[0].seconds - native, (sides[1].seconds - native) / 15, Unit::kSeconds};
  };
  plan.figures.insert(
      plan.figures.end(),
      {
          {"overhead.far." + job,
           "Time above native, with a profile; a fifteenth of tar.gz's",
           {far("profile"), far(kTarGz), far("native")},
           overhead},
          {"bytes.near." + job,
           "Fetched with a profile; 1.3x the chunks read, plus metadata",
           {near("profile"), near("lazy")},
           bytes},
          {"bytes.far." + job,
           "Fetched with a profile; 1.3x the chunks read, plus metadata",
           {far("profile"), near("lazy")},
           bytes},
          {"lazy.gz." + job, "No profile, far / tar.gz", {far("lazy"), far(kTarGz)}, AtMost(0.4)},
          {"lazy.zst." + job, "No profile, far / tar.zst", {far("lazy"), far(kTarZst)}, AtMost(1)},
      });
}

}  // namespace

void AddComparison(Plan& plan, const std::string& group, StartMethods& methods, const Shape& shape,
                   const std::vector<Job>& jobs) {
  plan.trials.insert(
      plan.trials.end(),
      {
          {group, "native", [=, &methods] { return methods.Native(jobs); }},
          {group, "cached", [=, &methods] { return methods.Cached(jobs); }},
          {group, "profile", [=, &methods] { return methods.Profiled(shape, jobs); }},
          {group, "lazy", [=, &methods] { return methods.Lazy(shape, jobs); }},
          {group,
           kTarZst,
           [=, &methods] { return methods.Pulled(kTarZst, shape, jobs); },
           {"zstd"}},
          {group, kTarGz, [=, &methods] { return methods.Pulled(kTarGz, shape, jobs); }, {"gzip"}},
      });
}

void AddColdSuite(Plan& plan, Workload& workload) {
  for (const Shape& shape : ReferenceShapes()) {
    for (const Job& job : ReferenceJobs()) {
      AddComparison(plan, GroupOf(job, shape), workload.methods(), shape, {job});
    }
  }
  AddLazyFigures(plan, workload);
  for (const Job& job : ReferenceJobs()) AddJobFigures(plan, workload, job.name);
}

}  // namespace dsec

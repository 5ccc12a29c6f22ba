// Compares with native speed what a user gets by default, however little the store knows of a job.
#include "benchmarks/suites/start/suites.h"

namespace dsec {
namespace {

using Samples = std::vector<Sample>;

// Allows `ratio` times the native time, or `slack` seconds more than native if that is greater.
struct Allowance {
  double ratio = 0;
  double slack = 0;

  Verdict operator()(const Samples& sides) const {
    return AtMost(std::max(ratio, 1 + slack / sides[1].seconds))(sides);
  }
  std::string ToString() const { return fmt::format("{}x, or {} s more", ratio, slack); }
};

// The image has a new name, and differs from the one that ran in 1% of its bytes.
Sample RunSibling(Workload& workload, const Shape& shape, const Job& job) {
  workload.RecordProfiles();
  return workload.methods().Cold(workload.Layer("base/sibling:1", "-", workload.Version(1)), shape,
                                 {job});
}

void AddStartFigures(Plan& plan, Workload& workload, const Job& job, const Shape& shape) {
  const std::string group = GroupOf(job, shape);
  const std::string suffix = fmt::format(".{}.{}", shape.name, job.name);
  const bool is_near = shape.name == "near";
  const Allowance second = is_near ? Allowance{1.2, 0.1} : Allowance{1.4, 0.2};
  const Allowance first = is_near ? Allowance{1.7, 0.2} : Allowance{3, 0.5};
  plan.trials.push_back({group, "sibling", [&] { return RunSibling(workload, shape, job); }});
  plan.figures.insert(plan.figures.end(),
                      {{"profile" + suffix,
                        "After one run on another node / native; " + second.ToString(),
                        {group + "/profile", group + "/native"},
                        second},
                       {"sibling" + suffix,
                        "A similar image that never ran / the one that did",
                        {group + "/sibling", group + "/profile"},
                        AtMost(1.25)},
                       {"cold" + suffix,
                        "With a store that knows nothing / native; " + first.ToString(),
                        {group + "/lazy", group + "/native"},
                        first}});
  if (!is_near) return;
  const Allowance cached{1.15, 0.1};
  plan.figures.insert(plan.figures.end(),
                      {{"cached.native." + job.name,
                        "A full cache and a new daemon / native; " + cached.ToString(),
                        {group + "/cached", group + "/native"},
                        cached},
                       {"cached.cold." + job.name,
                        "That / the fastest cold start",
                        {group + "/cached", group + "/profile"},
                        AtMost(1)}});
}

void AddProfileSizeFigure(Plan& plan, Workload& workload, const Job& job) {
  plan.figures.push_back({"profile.size." + job.name,
                          "What profiles add to the store / the layer",
                          {job.name + "/near/profile"},
                          [&](const Samples&) {
                            return Verdict{
                                workload.ProfileBytes() /
                                    workload.SizesOf(workload.Environment()).stored_bytes,
                                0.01, Unit::kShare};
                          }});
}

void AddLargeImage(Plan& plan, Workload& large) {
  StartMethods& methods = large.methods();
  for (const Shape& shape : ReferenceShapes()) {
    const std::string group = GroupOf(TorchJob(), shape);
    plan.trials.insert(plan.trials.end(),
                       {{group, "native", [&] { return methods.Native({TorchJob()}); }},
                        {group, "profile", [&] { return methods.Profiled(shape, {TorchJob()}); }},
                        {group, "lazy", [&] { return methods.Lazy(shape, {TorchJob()}); }}});
    AddStartFigures(plan, large, TorchJob(), shape);
  }
  plan.trials.push_back({"torch/near", "cached", [&] { return methods.Cached({TorchJob()}); }});
  plan.trials.push_back(
      {"py/near", "large", [&] { return methods.Profiled(ParseShape("near"), {PyJob()}); }});
  plan.figures.push_back({"large.py",
                          "Time that the large image adds to py",
                          {"py/near/large", "py/near/profile"},
                          [](const Samples& sides) {
                            return Verdict{sides[0].seconds - sides[1].seconds, 0.02,
                                           Unit::kSeconds};
                          }});
  AddProfileSizeFigure(plan, large, TorchJob());
  AddNydusV3Suite(plan, large, {TorchJob()});
}

}  // namespace

void AddFirstStartSuite(Plan& plan, Workload& reference, Workload* large) {
  for (const Shape& shape : ReferenceShapes()) {
    for (const Job& job : ReferenceJobs()) AddStartFigures(plan, reference, job, shape);
  }
  AddProfileSizeFigure(plan, reference, PyJob());
  AddNydusV3Suite(plan, reference, ReferenceJobs());
  if (large != nullptr) AddLargeImage(plan, *large);
}

}  // namespace dsec

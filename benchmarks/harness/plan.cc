#include "benchmarks/harness/plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
         fnmatch((pattern + "[./]*").c_str(), name.c_str(), 0) == 0;
}

void Judge(Figure& figure, const std::vector<Trial>& trials) {
  std::vector<Sample> medians;
  for (const std::string& name : figure.trials) {
    const auto trial = std::ranges::find(trials, name, &Trial::name);
    if (trial == trials.end()) Fail("the figure {} has no trial {}", figure.name, name);
    figure.skipped = trial->skipped;
    if (!figure.skipped.empty()) return;
    medians.push_back(trial->series.Median());
  }
  figure.verdict = figure.judge(medians);
}

}  // namespace

std::function<Verdict(const std::vector<Sample>&)> AtMost(double limit, double Sample::* quantity) {
  return [=](const std::vector<Sample>& sides) {
    return Verdict{sides.at(0).*quantity / sides.at(1).*quantity, limit};
  };
}

std::function<Verdict(const std::vector<Sample>&)> DetailAtMost(const std::string& detail,
                                                                double limit, Unit unit) {
  return [=](const std::vector<Sample>& sides) {
    return Verdict{sides.at(0).details.at(detail), limit, unit};
  };
}

std::function<Verdict(const std::vector<Sample>&)> DetailRatioAtMost(const std::string& detail,
                                                                     double limit) {
  return [=](const std::vector<Sample>& sides) {
    return Verdict{sides[0].details.at(detail) / sides[1].details.at(detail), limit};
  };
}

void Plan::Keep(const std::vector<std::string>& lists) {
  if (lists.empty()) return;
  const std::string joined = Join(lists, ",");
  const std::vector<std::string_view> parts = Split(joined, ',');
  const std::vector<std::string> patterns(parts.begin(), parts.end());
  std::set<std::string> kept;
  for (const std::string& pattern : patterns) {
    std::set<std::string> named;
    for (const Figure& figure : figures) {
      if (!Matches(pattern, figure.name)) continue;
      named.insert(figure.name);
      named.insert(figure.trials.begin(), figure.trials.end());
    }
    for (const Trial& trial : trials) {
      if (Matches(pattern, trial.name())) named.insert(trial.name());
    }
    if (named.empty()) {
      Fail(ErrorKind::kUsage, "'{}' names no figure or trial; --list shows them", pattern);
    }
    kept.merge(named);
  }
  std::erase_if(figures, [&](const Figure& figure) { return !kept.contains(figure.name); });
  std::erase_if(trials, [&](const Trial& trial) { return !kept.contains(trial.name()); });
}

void Plan::Run(size_t runs, const std::function<void(const Trial&)>& announce) {
  for (Trial& trial : trials) {
    for (const std::string& program : trial.required_programs) {
      if (!FindOnPath(program)) trial.skipped = program + " is not on PATH";
    }
  }
  for (size_t run = 0; run < runs; ++run) {
    for (Trial& trial : trials) {
      if (!trial.skipped.empty() || (trial.once && run > 0)) continue;
      announce(trial);
      try {
        trial.series.samples.push_back(trial.run());
      } catch (const Error& error) {
        throw error.Within(trial.name());
      }
    }
  }
  for (Figure& figure : figures) Judge(figure, trials);
}

}  // namespace dsec

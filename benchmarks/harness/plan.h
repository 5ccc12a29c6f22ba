// A benchmark's plan: the trials to run, and the figures to compute from them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "benchmarks/harness/sample.h"

namespace dsec {

// One thing that is measured, such as the method "lazy" in the group "py/far".
struct Trial {
  std::string group;
  std::string way;
  std::function<Sample()> run;
  // The trial is skipped unless all these programs are on PATH.
  std::vector<std::string> required_programs;
  // Run only once. This is for a long trial in which only the byte counts matter.
  bool once = false;

  Series series;
  std::string skipped;  // Why the trial was skipped, if it was.

  std::string name() const { return group + "/" + way; }
};

enum class Unit { kRatio, kShare, kSeconds, kCount, kBytes };

struct Verdict {
  double value = 0;
  double limit = 0;  // Infinite for a figure that has no target.
  Unit unit = Unit::kRatio;
  bool at_least = false;

  bool met() const { return at_least ? value >= limit : value <= limit; }
};

// A number that is computed from some trials and compared with a target.
struct Figure {
  std::string name;
  std::string meaning;
  std::vector<std::string> trials;
  // Receives the median sample of each of `trials`.
  std::function<Verdict(const std::vector<Sample>&)> judge;

  Verdict verdict;
  std::string skipped;
};

// Returns a judge that requires the first trial's `quantity` to be at most `limit` times the second
// trial's.
std::function<Verdict(const std::vector<Sample>&)> AtMost(
    double limit, double Sample::* quantity = &Sample::seconds);

// Returns a judge that requires the first trial's `detail` to be at most `limit`.
std::function<Verdict(const std::vector<Sample>&)> DetailAtMost(const std::string& detail,
                                                                double limit, Unit unit);

// Like AtMost(), for one of the samples' details.
std::function<Verdict(const std::vector<Sample>&)> DetailRatioAtMost(const std::string& detail,
                                                                     double limit);

struct Plan {
  std::vector<Trial> trials;
  std::vector<Figure> figures;

  // Keeps only the figures and trials that the patterns match, and the trials of those figures.
  // Each of `lists` holds patterns separated by commas. A pattern is a name, a prefix of a name up
  // to a '.' or '/', or a glob, and must match something. If `lists` is empty, everything is kept.
  void Keep(const std::vector<std::string>& lists);

  // Runs all trials in turn, `runs` times over, so that drift in the machine's speed affects them
  // equally, and then judges the figures. Calls `announce` before each run.
  void Run(size_t runs, const std::function<void(const Trial&)>& announce);
};

}  // namespace dsec

// What to measure, and what to conclude from it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "benchmarks/harness/sample.h"

namespace dsec {

// One thing that is measured, such as the way "lazy" in the group "py/far".
struct Trial {
  std::string group;
  std::string way;
  std::function<Sample()> run;
  // Programs that it needs on PATH. Without one it is skipped.
  std::vector<std::string> peers;
  // For a long trial of which only the bytes matter.
  bool once = false;

  Series series;
  std::string skipped;  // Why, if it was.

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

// A number that follows from some trials, and has a target.
struct Figure {
  std::string name;
  std::string meaning;
  std::vector<std::string> trials;
  // Gets the median of each of `trials`.
  std::function<Verdict(const std::vector<Sample>&)> judge;

  Verdict verdict;
  std::string skipped;
};

// The judge of "the first trial's `quantity` is at most `limit` times the second's".
std::function<Verdict(const std::vector<Sample>&)> AtMost(
    double limit, double Sample::* quantity = &Sample::seconds);

// The judge of "that detail of the first trial is at most `limit`".
std::function<Verdict(const std::vector<Sample>&)> DetailAtMost(const std::string& detail,
                                                                double limit, Unit unit);

struct Plan {
  std::vector<Trial> trials;
  std::vector<Figure> figures;

  // Keeps the figures and trials that `patterns` name, and the trials of those figures. A pattern
  // is a name, its beginning up to a '.' or '/', or a glob. One that names nothing is an error.
  // Each of `lists` has patterns with commas between them. With none, all are kept.
  void Keep(const std::vector<std::string>& lists);

  // Runs each trial in turn, `runs` times over, so that a machine's drift hits all sides alike.
  // Then judges the figures. Calls `announce` before each run.
  void Run(size_t runs, const std::function<void(const Trial&)>& announce);
};

}  // namespace dsec

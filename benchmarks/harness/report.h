// The results of a plan that has run, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "benchmarks/harness/plan.h"
#include "tools/common/output.h"

namespace dsec {

struct Report {
  std::string title;
  std::vector<std::string> notes;
  Plan plan;
};

void PrintReport(const Report& report);
Json ToJson(const Report& report);

// A bar for each trial's time, and a panel for each group, all to one scale. It has no background,
// and its colours read on light and dark pages.
std::string DrawChart(const std::string& title, const std::vector<Trial>& trials);

// "412 ms" or "6.03 s".
std::string FormatSeconds(double seconds);

}  // namespace dsec

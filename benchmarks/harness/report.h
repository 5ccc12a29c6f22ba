// Presents the results of a plan as tables, as JSON or as a chart.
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

// Returns an SVG chart with a bar for each trial's time and a panel for each group, all to one
// scale. The chart has no background, and is legible on light and dark pages.
std::string DrawChart(const std::string& title, const std::vector<Trial>& trials);

// Returns text such as "412 ms" or "6.03 s".
std::string FormatSeconds(double seconds);

}  // namespace dsec

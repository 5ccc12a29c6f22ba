// The suites that measure what a store costs to fill, to sync and to read. Each adds trials and
// figures to the plan, and prepares nothing until a trial runs.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

void AddSyncSuite(Plan& plan, Workload& workload);
void AddAgeingSuite(Plan& plan, Workload& workload);
// `images` is a directory of tars.
void AddDedupSuite(Plan& plan, Workload& workload, const std::optional<std::string>& images);

}  // namespace dsec

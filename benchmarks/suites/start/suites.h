// The suites that measure cold and warm starts. Each adds trials and figures to the plan, and
// prepares nothing until a trial runs.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

void AddWarmSuite(Plan& plan, Workload& workload);
void AddColdSuite(Plan& plan, Workload& workload);
void AddNydusSuite(Plan& plan, Workload& workload);
void AddNydusV3Suite(Plan& plan, Workload& workload, const std::vector<Job>& jobs);
// `large` is null unless the large image was given.
void AddFirstStartSuite(Plan& plan, Workload& reference, Workload* large);
void AddWeightsSuite(Plan& plan, Workload& workload);
void AddVariantSuite(Plan& plan, Workload& workload);
void AddBurstSuite(Plan& plan, Workload& workload);
void AddPaperSuite(Plan& plan, Workload& workload);
// Adds a trial to `group` for each of the six methods of starting `jobs`.
void AddComparison(Plan& plan, const std::string& group, StartMethods& methods, const Shape& shape,
                   const std::vector<Job>& jobs);

}  // namespace dsec

// The suites of `dsec-bench reference`, one a file. Each adds trials and figures to the plan, and
// prepares nothing until a trial runs.
#pragma once

#include "benchmarks/plan.h"
#include "benchmarks/workload.h"

namespace dsec {

void AddBuildSuite(Plan& plan, Workload& workload);
void AddScaleSuite(Plan& plan, Workload& workload);
void AddWarmSuite(Plan& plan, Workload& workload);
void AddColdSuite(Plan& plan, Workload& workload);
void AddNydusSuite(Plan& plan, Workload& workload);
void AddVariantSuite(Plan& plan, Workload& workload);
void AddBurstSuite(Plan& plan, Workload& workload);
void AddPaperSuite(Plan& plan, Workload& workload);
void AddSyncSuite(Plan& plan, Workload& workload);
void AddAgeingSuite(Plan& plan, Workload& workload);
// `images` is a directory of tars.
void AddDedupSuite(Plan& plan, Workload& workload, const std::optional<std::string>& images);

// Those of the server. A `divisor` above 1 makes their counts smaller.
void AddApiSuite(Plan& plan, Workload& workload, size_t divisor);
void AddLatencySuite(Plan& plan, Workload& workload);
void AddDensitySuite(Plan& plan, Workload& workload, size_t divisor);
void AddCycleSuite(Plan& plan, Workload& workload, size_t divisor);
void AddVmSuite(Plan& plan, Workload& workload, size_t divisor);
void AddFleetSuite(Plan& plan, Workload& workload, size_t divisor);
void AddSimulationSuite(Plan& plan, size_t divisor);

// Builds `source` into an empty store, whose size is the detail "stored_bytes".
Sample MeasureBuild(Workload& workload, const Path& source);

// The six ways to run `jobs`, as the trials of `group`.
void AddComparison(Plan& plan, const std::string& group, Ways& ways, const Shape& shape,
                   const std::vector<Job>& jobs);

}  // namespace dsec

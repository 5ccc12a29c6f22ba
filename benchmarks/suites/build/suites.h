// The suites that measure building layers. Each adds trials and figures to the plan, and prepares
// nothing until a trial runs.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

void AddBuildSuite(Plan& plan, Workload& workload);
void AddScaleSuite(Plan& plan, Workload& workload);
// Builds `source` into an empty store, whose size is the detail "stored_bytes".
Sample MeasureBuild(Workload& workload, const Path& source);

}  // namespace dsec

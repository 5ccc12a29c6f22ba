// The suites that measure a fleet of nodes. Each adds trials and figures to the plan, and prepares
// nothing until a trial runs. A `divisor` above 1 makes their counts smaller.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

void AddFleetSuite(Plan& plan, Workload& workload, size_t divisor);
void AddSimulationSuite(Plan& plan, size_t divisor);

}  // namespace dsec

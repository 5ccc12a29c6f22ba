// The suites that measure the server and its sandboxes. Each adds trials and figures to the plan,
// and prepares nothing until a trial runs. A `divisor` above 1 makes their counts smaller.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

void AddApiSuite(Plan& plan, Workload& workload, size_t divisor);
void AddLatencySuite(Plan& plan, Workload& workload);
void AddDensitySuite(Plan& plan, Workload& workload, size_t divisor);
void AddCycleSuite(Plan& plan, Workload& workload, size_t divisor);
void AddVmSuite(Plan& plan, Workload& workload, size_t divisor);

}  // namespace dsec

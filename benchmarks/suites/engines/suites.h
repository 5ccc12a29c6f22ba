// The figures of `dsec-bench engines`. Each function adds its trials and figures to the plan.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

// Starts the workload's first job with `docker run`. `far_limit` is the target on the far store, as
// a share of the overlayfs snapshotter's time.
void AddDockerSuite(Plan& plan, Workload& workload, double far_limit);
void AddDockerDiskSuite(Plan& plan, Workload& workload);
void AddHarborSuite(Plan& plan, Workload& workload);

// Exports `environment`, unless that is done, and serves it in every shaped store as a registry
// would. Returns the image's name on the store of that shape.
std::string ServeAsImage(Workload& workload, const std::string& environment, const std::string& tag,
                         const Shape& shape);

}  // namespace dsec

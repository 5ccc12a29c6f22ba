// The figures of `dsec-bench tasks`. Each function adds its trials and figures to the plan.
#pragma once

#include "benchmarks/harness/plan.h"
#include "benchmarks/suites/workload.h"

namespace dsec {

struct TaskSet {
  Words directories;  // Each has a Dockerfile. If there are none, tasks are generated.
  std::string base;   // What their FROM lines name. The workload's image stands in for it.
};

void AddDockerfileSuite(Plan& plan, Workload& workload, const TaskSet& given);
void AddReplaceSuite(Plan& plan, Workload& workload);

}  // namespace dsec

// Simulates a fleet of the size that the paper describes. Only the placers are real code: each node
// has one, and it learns of the other nodes as late as it would from etcd. docs/benchmark.md lists
// the assumptions.
#pragma once

#include "benchmarks/harness/sample.h"

namespace dsec {

// A `divisor` above 1 shrinks the fleet and its work. The sample's details are "above_mean" (the
// worst excess of the fullest node), "refused" (a share of the offers), "failed" and
// "peak_sandboxes".
Sample SimulateFleet(bool with_affinity, size_t divisor);

}  // namespace dsec

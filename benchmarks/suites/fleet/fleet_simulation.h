// The paper's unit, simulated. Only the placers are real: each node has one, and it hears of the
// others as late as it would from etcd. docs/benchmark.md lists what is assumed.
#pragma once

#include "benchmarks/harness/sample.h"

namespace dsec {

// A `divisor` above 1 makes the fleet and its work smaller. The details are "above_mean" at its
// worst, "refused" as a share of the offers, "failed" and "peak_sandboxes".
Sample SimulateFleet(bool with_affinity, size_t divisor);

}  // namespace dsec

// The figures of the simulated fleet.
#include <cmath>

#include "benchmarks/suites/fleet/fleet_simulation.h"
#include "benchmarks/suites/fleet/suites.h"

namespace dsec {

void AddSimulationSuite(Plan& plan, size_t divisor) {
  const std::string with = "simulation/affinity";
  const std::string without = "simulation/plain";
  plan.trials.insert(
      plan.trials.end(),
      {{"simulation", "affinity", [=] { return SimulateFleet(true, divisor); }, {}, true},
       {"simulation", "plain", [=] { return SimulateFleet(false, divisor); }, {}, true}});
  const auto share = [](const char* detail) {
    return DetailAtMost(detail, INFINITY, Unit::kShare);
  };
  const auto saved = [](const std::vector<Sample>& sides) {
    return Verdict{1 - sides[0].fetched_bytes / sides[1].fetched_bytes, INFINITY, Unit::kShare};
  };
  plan.figures.insert(
      plan.figures.end(),
      {{"simulated.fullest",
        "Simulated: the fullest node above the mean",
        {with},
        share("above_mean")},
       {"simulated.fullest-plain", "The same without affinity", {without}, share("above_mean")},
       {"simulated.refused", "Simulated: offers that a node refused", {with}, share("refused")},
       {"simulated.failed",
        "Simulated: creations that found no node",
        {with},
        DetailAtMost("failed", 0, Unit::kCount)},
       {"simulated.saved", "Simulated: the bytes that affinity saves", {with, without}, saved}});
}

}  // namespace dsec

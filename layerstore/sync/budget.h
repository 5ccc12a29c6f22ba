// Chooses the environments that cover the most uses within a size budget, allowing for shared data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace dsec {

struct BudgetProblem {
  struct Candidate {
    uint64_t uses = 0;
    std::vector<uint32_t> layers;  // Distinct.
  };
  // Bytes that are needed once if any of `layers` is.
  struct Share {
    uint64_t bytes = 0;
    std::vector<uint32_t> layers;
  };

  std::vector<Candidate> candidates;
  std::vector<Share> shares;
  size_t layer_count = 0;
};

struct BudgetChoice {
  std::vector<bool> chosen;  // For each candidate.
  uint64_t uses = 0;
  uint64_t bytes = 0;
  // Whether the search proved that no choice is better. The problem is NP-hard, so a proof is
  // attempted only for a few dozen candidates.
  bool is_best = false;
};

BudgetChoice ChooseWithinBudget(const BudgetProblem& problem, uint64_t budget);

}  // namespace dsec

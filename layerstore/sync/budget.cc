#include "layerstore/sync/budget.h"

#include <algorithm>
#include <span>

namespace dsec {
namespace {

using Order = std::vector<size_t>;

// Each round of OrderByDroppingWorst() drops one in this many of the remaining candidates.
constexpr size_t kDropDivisor = 32;
constexpr size_t kMaxSearchedCandidates = 64;
// This much work takes about a second.
constexpr uint64_t kMaxSearchWork = 200'000'000;

// A set of candidates, and its size.
class Selection {
 public:
  explicit Selection(const BudgetProblem& problem)
      : problem_(problem),
        shares_of_layer_(problem.layer_count),
        layer_users_(problem.layer_count),
        share_users_(problem.shares.size()),
        choice_{std::vector<bool>(problem.candidates.size())} {
    for (size_t share = 0; share < problem.shares.size(); ++share) {
      for (const uint32_t layer : problem.shares[share].layers)
        shares_of_layer_[layer].push_back(share);
    }
  }

  void Set(size_t candidate, bool chosen) {
    const auto count = [chosen](auto& total, uint64_t amount) {
      return chosen ? total += amount : total -= amount;
    };
    const uint64_t on_change = chosen ? 1 : 0;
    choice_.chosen[candidate] = chosen;
    count(choice_.uses, problem_.candidates[candidate].uses);
    for (const uint32_t layer : problem_.candidates[candidate].layers) {
      work_ += 16;
      if (count(layer_users_[layer], 1) != on_change) continue;
      work_ += shares_of_layer_[layer].size();
      for (const size_t share : shares_of_layer_[layer]) {
        if (count(share_users_[share], 1) == on_change)
          count(choice_.bytes, problem_.shares[share].bytes);
      }
    }
  }

  // Returns each candidate's uses per byte. Shared bytes are split evenly among the chosen
  // candidates that need them.
  std::vector<double> UsesPerByte() const {
    std::vector<double> layer_costs(problem_.layer_count);
    for (const auto& [bytes, layers] : problem_.shares) {
      uint64_t users = 0;
      for (const uint32_t layer : layers) users += layer_users_[layer];
      const double each =
          static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(users, 1));
      for (const uint32_t layer : layers) layer_costs[layer] += each;
    }
    std::vector<double> yields;
    for (const auto& [uses, layers] : problem_.candidates) {
      double cost = 1;
      for (const uint32_t layer : layers) cost += layer_costs[layer];
      yields.push_back(static_cast<double>(uses) / cost);
    }
    return yields;
  }

  const BudgetChoice& choice() const { return choice_; }
  uint64_t work() const { return work_; }

 private:
  const BudgetProblem& problem_;
  std::vector<std::vector<size_t>> shares_of_layer_;
  std::vector<uint64_t> layer_users_;
  std::vector<uint64_t> share_users_;
  BudgetChoice choice_;
  uint64_t work_ = 0;
};

Order SortDescending(Order order, const std::vector<double>& keys) {
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return keys[i]; });
  return order;
}

// Starts with every candidate and repeatedly drops the worst. Unlike greedily adding the best, this
// notices that a large base layer is cheap while many candidates share it.
Order OrderByDroppingWorst(const BudgetProblem& problem, Order left, uint64_t budget) {
  Selection selection(problem);
  for (const size_t candidate : left) selection.Set(candidate, true);
  Order dropped;
  while (selection.choice().bytes > budget) {
    left = SortDescending(std::move(left), selection.UsesPerByte());
    for (size_t count = left.size() / kDropDivisor + 1;
         count > 0 && selection.choice().bytes > budget; --count) {
      selection.Set(dropped.emplace_back(left.back()), false);
      left.pop_back();
    }
  }
  left.insert(left.end(), dropped.rbegin(), dropped.rend());
  return left;
}

BudgetChoice Fill(const BudgetProblem& problem, const Order& order, uint64_t budget) {
  Selection selection(problem);
  for (const size_t candidate : order) {
    selection.Set(candidate, true);
    if (selection.choice().bytes > budget) selection.Set(candidate, false);
  }
  return selection.choice();
}

// Branch and bound. Returns false if it gave up.
bool Search(const BudgetProblem& problem, std::span<const size_t> rest, uint64_t uses_in_rest,
            uint64_t budget, Selection& selection, BudgetChoice& best) {
  if (selection.choice().bytes > budget || selection.choice().uses + uses_in_rest <= best.uses)
    return true;
  if (rest.empty()) {
    best = selection.choice();
    return true;
  }
  if (selection.work() > kMaxSearchWork) return false;
  uses_in_rest -= problem.candidates[rest.front()].uses;
  for (const bool chosen : {true, false}) {
    selection.Set(rest.front(), chosen);
    if (!Search(problem, rest.subspan(1), uses_in_rest, budget, selection, best)) return false;
  }
  return true;
}

}  // namespace

BudgetChoice ChooseWithinBudget(const BudgetProblem& problem, uint64_t budget) {
  // Leave out candidates that exceed the budget on their own, since they would distort the others'
  // costs.
  Order fitting;
  std::vector<double> uses;
  std::vector<double> uses_per_byte_alone;
  uint64_t all_uses = 0;
  Selection selection(problem);
  for (size_t i = 0; i < problem.candidates.size(); ++i) {
    selection.Set(i, true);
    const BudgetChoice& alone = selection.choice();
    uses.push_back(static_cast<double>(alone.uses));
    uses_per_byte_alone.push_back(uses.back() / static_cast<double>(alone.bytes + 1));
    if (alone.bytes <= budget && alone.uses > 0) {
      fitting.push_back(i);
      all_uses += alone.uses;
    }
    selection.Set(i, false);
  }
  BudgetChoice best = selection.choice();
  const Order by_uses = SortDescending(fitting, uses);
  for (const Order& order : {OrderByDroppingWorst(problem, fitting, budget),
                             SortDescending(fitting, uses_per_byte_alone), by_uses}) {
    const BudgetChoice choice = Fill(problem, order, budget);
    if (choice.uses > best.uses) best = choice;
  }
  Selection searched(problem);
  const bool is_best =
      best.uses == all_uses || (fitting.size() <= kMaxSearchedCandidates &&
                                Search(problem, by_uses, all_uses, budget, searched, best));
  best.is_best = is_best;
  return best;
}

}  // namespace dsec

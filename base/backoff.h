// Exponential back-off: the pauses between the attempts of an operation that is retried.
#pragma once

#include <algorithm>
#include <random>
#include <utility>

#include "base/units.h"

namespace dsec {

// Each nominal pause is `factor` times the one before, up to `longest`.
class Backoff {
 public:
  Backoff(Duration first, Duration longest, int factor = 2)
      : first_(first), longest_(longest), factor_(factor), next_(first) {}

  // The result is random, between half and all of the nominal pause, so that clients which failed
  // together do not all return together.
  Duration Next() {
    const Duration nominal = std::exchange(next_, std::min(factor_ * next_, longest_));
    return nominal - Duration(std::random_device()() % ((nominal.count() / 2) + 1));
  }

  // Starts again from the first pause.
  void Reset() { next_ = first_; }

 private:
  Duration first_;
  Duration longest_;
  int factor_;
  Duration next_;
};

}  // namespace dsec

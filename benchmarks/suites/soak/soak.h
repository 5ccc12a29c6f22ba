// The parts of `dsec-bench soak`, one a file, and the layers that they read.
#pragma once

#include <functional>

#include "benchmarks/harness/plan.h"
#include "benchmarks/harness/trial_store.h"

namespace dsec {

// Each count and size is divided by `divisor`.
void AddKillSoak(Plan& plan, Session& session, size_t divisor);
void AddCacheSoak(Plan& plan, Session& session, size_t divisor);
void AddMountSoak(Plan& plan, Session& session, size_t divisor);
void AddCorruptionSoak(Plan& plan, Session& session, size_t divisor);

// Files of seeded random bytes, a hundred to a directory, so that any read can be checked.
struct SeededLayer {
  std::string name;
  uint64_t seed = 0;
  size_t files = 0;
  size_t file_size = 0;

  void BuildInto(const TrialStore& store) const;

  enum class Outcome { kRight, kError, kWrong };
  // Reads a file of it beneath `mounted`, and drops its pages, so that the next read reaches the
  // daemon.
  Outcome Read(const Path& mounted, size_t file) const;
  // The same, for a read that must be right.
  void MustRead(const Path& mounted, size_t file) const;
};

}  // namespace dsec

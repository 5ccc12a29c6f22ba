// The parts of `dsec-bench soak`, each in a file of its own, and the layers that they read.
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

// A layer of files with seeded random content, so that any read can be checked. Each directory
// holds a hundred files.
struct SeededLayer {
  std::string name;
  uint64_t seed = 0;
  size_t files = 0;
  size_t file_size = 0;

  void BuildInto(const TrialStore& store) const;

  enum class Outcome { kRight, kError, kWrong };
  // Reads one file of the layer below `mounted`, and drops its pages so that the next read reaches
  // the daemon.
  Outcome Read(const Path& mounted, size_t file) const;
  // Like Read(), but throws unless the content is right.
  void MustRead(const Path& mounted, size_t file) const;
};

}  // namespace dsec

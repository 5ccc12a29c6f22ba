// runc, the baseline for starting a container.
#pragma once

#include "benchmarks/harness/job.h"
#include "benchmarks/harness/session.h"
#include "tools/common/output.h"

namespace dsec {

// Runs a job in runc's default bundle, on a tree that stays unchanged.
class Runc {
 public:
  // `resources` are merged into the bundle's linux.resources.
  Runc(const Session& session, const Path& tree, const Job& job, const Json& resources);

  Sample Run() const;

 private:
  const Path bundle_;
};

}  // namespace dsec

// The peer of a container's start.
#pragma once

#include "benchmarks/harness/job.h"
#include "benchmarks/harness/session.h"
#include "tools/common/output.h"

namespace dsec {

// runc's default bundle, on a tree that it does not change.
class Runc {
 public:
  // `resources` are added to those in the bundle's linux.resources.
  Runc(const Session& session, const Path& tree, const Job& job, const Json& resources);

  Sample Run() const;

 private:
  const Path bundle_;
};

}  // namespace dsec

// The options that `reference` and `compare` share: how to run a plan, and how to report it.
#pragma once

#include <optional>
#include <string>

#include "benchmarks/harness/report.h"
#include "benchmarks/harness/session.h"
#include "tools/common/command_line.h"

namespace dsec {

class RunOptions {
 public:
  void AddTo(Command& command);

  // Checks the options first, so that a typing mistake does not waste a long run.
  Session OpenSession() const;
  // Returns the directory in which inputs may be kept.
  Path WorkDirectory(const Session& session) const;

  // Runs the report's plan and prints the results. The chart shows the trials that `charted` picks.
  void RunAndPrint(const Session& session, Report& report, bool (*charted)(const Trial&)) const;

 private:
  size_t Runs() const;

  std::optional<std::string> runs_;
  std::optional<std::string> work_;
  std::optional<std::string> svg_;
  std::optional<std::string> request_log_;
  bool json_ = false;
};

}  // namespace dsec

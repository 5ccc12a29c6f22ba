// Prints the result of dsec-sync, as text or as JSON.
#pragma once

#include <optional>

#include "layerstore/sync/sync.h"

namespace dsec {

struct SyncOutcome {
  SyncSelection selection;
  SyncReport report;
  std::optional<uint64_t> budget;
  bool dry_run = false;
  double seconds = 0;
};

void PrintForPeople(const SyncOutcome& outcome);
void PrintForPrograms(const SyncOutcome& outcome);

}  // namespace dsec

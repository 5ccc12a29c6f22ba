// Turns the names, patterns and budget that a user gave into the list of refs to copy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layerstore/backends/object_store.h"
#include "layerstore/read/refs.h"

namespace dsec {

struct SyncRequest {
  std::string environment;  // Its parts may be patterns.
  uint64_t uses = 1;
};

// Parses lines of `ENV [USES]`, typed by hand or exported from a spreadsheet. `name` is the file's
// name for errors.
std::vector<SyncRequest> ParseSyncList(std::string_view file, const std::string& name);

struct SyncFailure {
  std::string name;
  std::string reason;
};

struct SyncSelection {
  std::vector<Ref> refs;  // Distinct.
  std::vector<SyncFailure> failures;

  // How many environments were asked for and how many `refs` cover, and the uses of each group.
  size_t asked = 0;
  size_t chosen = 0;
  uint64_t asked_uses = 0;
  uint64_t chosen_uses = 0;
  // With a budget, these give an upper bound on the chosen size, and whether the choice is optimal.
  uint64_t bytes = 0;
  bool is_best = true;
};

// If `requests` is empty, every name in the store is selected.
SyncSelection SelectForSync(ObjectStore& from, const std::vector<SyncRequest>& requests,
                            std::optional<uint64_t> budget);

}  // namespace dsec

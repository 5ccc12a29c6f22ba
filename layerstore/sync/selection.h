// From what a user asked to sync to the refs that will be copied.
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

// Lines of `ENV [USES]`, as people and spreadsheets write them. `name` is for errors.
std::vector<SyncRequest> ParseSyncList(std::string_view file, const std::string& name);

struct SyncFailure {
  std::string name;
  std::string reason;
};

struct SyncSelection {
  std::vector<Ref> refs;  // Distinct.
  std::vector<SyncFailure> failures;

  // Environments, and their uses: all that were asked for, and those that `refs` cover.
  size_t asked = 0;
  size_t chosen = 0;
  uint64_t asked_uses = 0;
  uint64_t chosen_uses = 0;
  // With a budget: what the chosen ones take at most, and whether no other choice is better.
  uint64_t bytes = 0;
  bool is_best = true;
};

// With no requests, it takes every name in the store.
SyncSelection SelectForSync(ObjectStore& from, const std::vector<SyncRequest>& requests,
                            std::optional<uint64_t> budget);

}  // namespace dsec

// Records which names each project committed through a server.
#pragma once

#include "layerstore/read/refs.h"

namespace dsec {

// It counts only while the name still points at that content.
struct CommitRecord {
  static constexpr ObjectType kType{"cm", "record of a commit"};

  LayerRef name;  // With its digest.
  // These two describe the committed layer, also if `name` is an environment.
  uint64_t entries = 0;
  uint64_t bytes = 0;
  int64_t time = 0;

  static void Fields(auto& self, auto& visit) {
    visit(self.name, self.entries, self.bytes, self.time);
  }
};

// In all of these, an empty `project` is the operator.
void RecordCommit(ObjectStore& store, const std::string& project, const CommitRecord& record);
// Oldest first.
std::vector<CommitRecord> ListCommits(ObjectStore& store, const std::string& project);
// Removes a name. Throws kNotFound, or kForbidden if the project did not commit it.
void RemoveCommit(ObjectStore& store, const std::string& project, const LayerRef& tag);

}  // namespace dsec

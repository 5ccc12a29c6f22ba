// Commits a sandbox: publishes its writable layer as a snapshot, a toolkit or a workspace.
#pragma once

#include "launcher/runtime/sandbox.h"

namespace dsec {

struct CommitRequest {
  LayerRef name;
  std::vector<std::string> only;
  std::vector<std::string> exclude;
  bool force = false;
};
CommitRequest ReadCommitRequest(Fields& fields);

// Builds the layer in the first of `node`'s stores, owned by `project`, and returns the API's
// reply.
Json Commit(Sandbox& sandbox, const CommitRequest& request, const std::string& project,
            const MountOptions& node);

}  // namespace dsec

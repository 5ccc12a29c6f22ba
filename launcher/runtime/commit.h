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

// Packs a sandbox's writable layer into the first of `node`'s stores, as `project`'s, and returns
// the API's reply.
Json Commit(Sandbox& sandbox, const CommitRequest& request, const std::string& project,
            const MountOptions& node);

}  // namespace dsec

#pragma once

#include "launcher/server/sandbox.h"

namespace dsec {

struct CommitRequest {
  LayerRef name;
  std::vector<std::string> only;
  std::vector<std::string> exclude;
  bool force = false;
};
CommitRequest ReadCommitRequest(Fields& fields);

// Packs a sandbox's writable layer into the first of `node`'s stores, and returns the API's reply.
// The builder is a process of its own, since what a sandbox wrote may be made to exhaust it.
Json Commit(Sandbox& sandbox, const CommitRequest& request, const MountOptions& node);

}  // namespace dsec

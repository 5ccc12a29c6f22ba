// The projects file, which maps tokens to projects and gives each project its quota.
// docs/cluster.md describes the format.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/fd.h"
#include "base/units.h"
#include "launcher/limits/load.h"

namespace dsec {

// The project name of the server's own token, which sees the sandboxes of every project.
inline const std::string kOperator;

// Throws a usage error unless `name` is a valid name for a node, a fleet or a project. `what` says
// in the error which of them was meant.
void CheckName(std::string_view name, std::string_view what);

// Rereads the projects file when it changes. Safe for concurrent use.
class Projects {
 public:
  // A missing file means that there are no projects.
  explicit Projects(Path file);

  std::optional<std::string> FindToken(std::string_view token);
  // Returns nothing if the project has no quota. An unknown project gives HTTP status 503, because
  // this node's copy of the file may be out of date.
  std::optional<NodeLoad> QuotaOf(const std::string& project);

 private:
  void Load(std::string text);
  void Refresh();

  const Path file_;
  std::mutex mutex_;  // Guards all members below.
  std::string text_;
  std::string last_problem_;  // So that each problem with the file is logged once.
  std::map<std::string, std::string> by_token_hash_;
  std::map<std::string, std::optional<NodeLoad>> quotas_;
  Clock::time_point next_reread_;
};

struct ProjectChange {
  std::string project;
  std::optional<uint64_t> max_sandboxes;
  std::optional<uint64_t> max_memory;
  bool revokes = false;  // Whether the project's earlier tokens are removed.
};
// Adds the project if it is new, and returns a new token for it. The file stores only the token's
// hash.
std::string IssueToken(const Path& file, const ProjectChange& change);

}  // namespace dsec

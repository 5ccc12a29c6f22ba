// Whose a token is. docs/cluster.md describes the file.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/fd.h"
#include "base/units.h"
#include "launcher/limits/load.h"

namespace dsec {

// Sandboxes belong to a project, by its name. The server's own token has this one, and sees all.
inline const std::string kOperator;

// A name of a node, a fleet or a project. Any other is a usage error that calls it `what`.
void CheckName(std::string_view name, std::string_view what);

// Follows a file as it changes. Safe for concurrent use.
class Projects {
 public:
  // A file that is missing has no project.
  explicit Projects(Path file);

  std::optional<std::string> FindToken(std::string_view token);
  // Nothing if it has none. A project that is not in the file is 503, since the file may be late.
  std::optional<NodeLoad> QuotaOf(const std::string& project);

 private:
  void Load(std::string text);
  void Refresh();

  const Path file_;
  std::mutex mutex_;  // Guards all below.
  std::string text_;
  std::map<std::string, std::string> by_token_hash_;
  std::map<std::string, std::optional<NodeLoad>> quotas_;
  Clock::time_point next_look_;
};

struct ProjectChange {
  std::string project;
  std::optional<uint64_t> max_sandboxes;
  std::optional<uint64_t> max_memory;
  bool revokes = false;  // Whether its earlier tokens go.
};
// Adds the project if it is new, and returns a new token of it. The file keeps only its hash.
std::string IssueToken(const Path& file, const ProjectChange& change);

}  // namespace dsec

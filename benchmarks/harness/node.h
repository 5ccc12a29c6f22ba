// The product, driven through its programs as a user would drive it.
#pragma once

#include <string>

#include "base/files.h"
#include "base/process.h"
#include "benchmarks/harness/job.h"
#include "benchmarks/harness/session.h"
#include "tools/common/output.h"

namespace dsec {

enum class Profiles { kIgnored, kUsed };

// A root of its own with a running daemon. It begins cold.
class Node {
 public:
  Node(const Session& session, const std::string& store, Profiles profiles,
       Variables settings = {});
  ~Node();

  // A command of the product's, set to use this node. `command[0]` is the program's name.
  Launch Command(Words command) const;
  Sample Run(const std::string& environment, const Job& job) const;
  void Profile(const std::string& environment, const Job& job) const;
  // Mounts read-only, in a directory that ends with the node.
  Mount MountTree(const std::string& environment, const std::string& options = "") const;

  // Fills the cache, and restarts the daemon so that none of this counts as its cost.
  void Prefetch(const std::string& environment);

  // Returns what the daemon has cost since it started, its last flush included.
  Sample Stop();
  void Start();
  // Returns when another serves.
  void KillWorker();
  void Kill() { daemon_.clear(); }

  // Of both of the daemon's processes, once it has released what is not in use.
  struct Resources {
    double memory_bytes = 0;
    double descriptors =
        0;  // Without the cache's files, which follow its content and have a bound.
  };
  Resources Usage() const;
  // What `dsecfsd status --json` prints.
  Json Status() const;
  Path root() const { return directory_.path() / "root"; }

 private:
  void AskToStop() const;

  TemporaryDirectory directory_;
  Variables variables_;
  std::vector<Process> daemon_;  // The holder, then the worker.
};

struct StoredSizes {
  double stored_bytes = 0;
  double unpacked_bytes = 0;
  double metadata_bytes = 0;
};

// What `mkdsec-layer inspect` says of an environment.
StoredSizes Inspect(const std::string& store, const std::string& environment);

// The command that builds `layer` into the directory `store`, with a root beside that.
Launch BuildCommand(const Path& store, const std::string& layer, const Path& source);

// Waits for a daemon that has been told to end, and returns its cost. One that its own parent has
// waited for is part of the parent's cost.
Sample Reap(Process& daemon);

}  // namespace dsec

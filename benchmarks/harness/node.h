// A DSec node for benchmarks, driven through DSec's programs as a user would drive it.
#pragma once

#include <string>

#include "base/files.h"
#include "base/process.h"
#include "benchmarks/harness/job.h"
#include "benchmarks/harness/session.h"
#include "tools/common/output.h"

namespace dsec {

// With kUsed, a node also records profiles, as it does by default. With kOnlyUsed it does not.
enum class Profiles { kIgnored, kOnlyUsed, kUsed };

// A temporary root directory with a running daemon. The node starts with an empty cache.
class Node {
 public:
  Node(const Session& session, const std::string& store, Profiles profiles,
       Variables settings = {});
  ~Node();

  // Returns a DSec command that is set to use this node. `command[0]` is the program's name.
  Launch Command(Words command) const;
  Sample Run(const std::string& environment, const Job& job) const;
  // Mounts the environment read-only, in a directory that is removed with the node.
  Mount MountTree(const std::string& environment, const std::string& options = "") const;

  // Fills the cache, and restarts the daemon so that the prefetch does not count towards its cost.
  void Prefetch(const std::string& environment);

  // Stops the daemon, and returns what it has cost since it started, including its last flush.
  Sample Stop();
  void Start();
  // Kills the daemon's worker process, and returns once a new worker is serving.
  void KillWorker();
  void Kill() { daemon_.clear(); }

  // What the daemon's two processes hold, after the daemon has released what is not in use.
  struct Resources {
    double memory_bytes = 0;
    // The cache's files are left out: their number depends on its content and has its own bound.
    double descriptors = 0;
  };
  Resources Usage() const;
  // Returns the output of `dsecfsd status --json`.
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

// Returns the sizes that `mkdsec-layer inspect` reports for an environment.
StoredSizes Inspect(const std::string& store, const std::string& environment);

// Returns the command that builds `layer` into the directory `store`. The builder's root is a
// directory beside the store.
Launch BuildCommand(const Path& store, const std::string& layer, const Path& source);

// Waits for a daemon process that has been told to exit, and returns its cost. If the process's
// parent has already waited for it, the cost is included in the parent's.
Sample Reap(Process& daemon);

}  // namespace dsec

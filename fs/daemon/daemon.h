// The two processes of dsecfsd, and what passes between them.
//
// The holder owns the descriptors and mounts that must stay open for layers to remain mounted. It
// does as little as possible, so that it is unlikely to fail. The worker does everything else, and
// can be replaced at any moment. Readers then see a pause, but no error.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/units.h"
#include "fs/client/node_root.h"

namespace dsec {

// The descriptors that a worker inherits.
enum WorkerDescriptor : int {
  // The FUSE connection for the layers' devices, or /dev/null if the daemon is not root.
  kFuseConnection = 3,
  kFuseJournal,
  kHolderChannel,
  kControlSocket,
  kLeaseWatches,
  kRootLock,
  kReadyPipe,  // The worker writes kWorkerReady here, or the reason why it cannot serve.
  // The program file of the last working worker. Passed only when the requested program does not
  // start.
  kOwnProgram,
};

// The id under which the holder stores its own descriptors with systemd, in the order above.
constexpr const char* kStoredHolder = "holder";

// When the holder falls back to the last working program, this variable tells that worker why.
constexpr const char* kStartProblemVariable = "DSECFSD_START_PROBLEM";

constexpr std::string_view kWorkerReady = "ready";

// The worker's exit statuses. After any status but kWorkerStopped, the holder starts another
// worker.
constexpr int kWorkerStopped = 0;
constexpr int kWorkerRestarts = 75;

// Runs the holder until the daemon is stopped. On SIGUSR1 it returns without unmounting, so that
// the next holder can take over. `on_ready` is called once the worker serves, or at once if another
// holder is already running.
void RunHolder(const NodeRoot& root, const std::vector<std::string>& worker_command,
               const std::function<void()>& on_ready);

// Sets the command with which the holder starts workers from now on.
void SetWorkerCommand(const NodeRoot& root, const std::vector<std::string>& command);

struct WorkerOptions {
  uint64_t cache_size = 0;
  Duration name_ttl{};
  Duration read_deadline{};
  bool use_profiles = true;
  bool record_profiles = true;
  Duration metadata_ttl{};
  std::string metrics_address;  // If empty, no metrics are served.
};

// Runs the worker, and exits the process when it is told to stop or restart.
[[noreturn]] void RunWorker(const NodeRoot& root, const WorkerOptions& options);

}  // namespace dsec

// dsecfsd is two processes. The holder owns whatever a mount needs in order to stay alive, and does
// so little that it has no reason to fail. The worker does all the rest, and can be replaced at any
// moment: readers then see a pause, and no error.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/units.h"
#include "fs/client/node_root.h"

namespace dsec {

// The descriptors that a worker inherits.
enum WorkerDescriptor : int {
  kFuseConnection = 3,  // For the layers' devices. /dev/null without root.
  kFuseJournal,
  kKeeperChannel,
  kControlSocket,
  kLeaseWatches,
  kRootLock,
  kReadyPipe,   // Gets kWorkerReady, or why the worker cannot serve.
  kOwnProgram,  // Only when an earlier program stands in for one that does not start.
};

// The id under which systemd keeps the holder's own descriptors, in the order above.
constexpr const char* kStoredHolder = "holder";

// Set in that case, to the reason.
constexpr const char* kStartProblemVariable = "DSECFSD_START_PROBLEM";

constexpr std::string_view kWorkerReady = "ready";

// Exit statuses. After any but the first, the holder starts another worker.
constexpr int kWorkerStopped = 0;
constexpr int kWorkerRestarts = 75;

// Holds the node until it is stopped. SIGUSR1 leaves the mounts to the next holder instead.
// Calls `on_ready` once it serves, or at once if another
// holder does.
void RunHolder(const NodeRoot& root, const std::vector<std::string>& worker_command,
               const std::function<void()>& on_ready);

// Sets the command with which the holder starts workers from now on.
void SetWorkerCommand(const NodeRoot& root, const std::vector<std::string>& command);

struct WorkerOptions {
  uint64_t cache_size = 0;
  Duration name_ttl{};
  Duration read_deadline{};
  bool use_profiles = true;
  Duration metadata_ttl{};
  std::string metrics_address;  // Empty for none.
};

// Serves, and then ends the process.
[[noreturn]] void RunWorker(const NodeRoot& root, const WorkerOptions& options);

}  // namespace dsec

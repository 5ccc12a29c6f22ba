#include "launcher/api/server.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <malloc.h>
#include "base/files.h"
#include "base/notice.h"
#include "base/process.h"
#include "fs/client/node_root.h"
#include "launcher/api/request.h"
#include "launcher/api/token.h"
#include "launcher/backends/container/backend.h"
#include "launcher/backends/fncall/backend.h"
#include "launcher/backends/vm/backend.h"

namespace dsec {
namespace {

// This is large because a worker may be blocked on a sandbox that is paused.
constexpr size_t kMaxWorkers = 4096;
// A sandbox takes one descriptor each for its agent, its process, its disk and a client.
constexpr uint64_t kDescriptorsForEach = 4;
constexpr uint64_t kSpareDescriptors = 512;

// Returns the server's directory, and a lock on it.
std::pair<Path, Fd> TakeDirectory(const ServerOptions& options) {
  NodeRoot(options.node.root).Prepare();
  // A private server takes the first free slot, and so clears what a killed one left there.
  for (int slot = 0;; ++slot) {
    Path directory =
        options.node.root / (options.is_private ? fmt::format("private/{}", slot) : "server");
    MakeDirectories(directory, 0700);
    Fd lock = Open(directory / "lock", O_RDWR | O_CREAT, 0600);
    // Unlike flock(), lockf() is not inherited by a child that has forked but not yet executed.
    if (lockf(lock.get(), F_TLOCK, 0) == 0) return {std::move(directory), std::move(lock)};
    if (errno != EAGAIN && errno != EACCES) FailErrno("cannot lock {}", directory.native());
    if (options.is_private) continue;
    Fail("a server already runs on {}; stop it, or choose another --root",
         options.node.root.native());
  }
}

AdmissionOptions WithinDescriptorLimit(AdmissionOptions admission) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const uint64_t most =
      (files.rlim_max - std::min(files.rlim_max / 2, kSpareDescriptors)) / kDescriptorsForEach;
  if (most < admission.max_sandboxes) {
    Warn(fmt::format("with {} descriptors, max_sandboxes is {}; raise `ulimit -Hn`", files.rlim_max,
                     most));
    admission.max_sandboxes = most;
  }
  return admission;
}

void RemoveAll(SandboxTable& table) {
  for (const auto& sandbox : table.List()) table.Remove(*sandbox, "its `dsec run` has ended");
}

}  // namespace

void Serve(const ServerOptions& options,
           const std::function<void(const std::string&, const std::string&)>& until_stopped) {
  if (geteuid() != 0) Fail("sandboxes need root; run it with sudo");
  // Map large buffers separately. Otherwise the memory for one large output would never be
  // returned.
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);
  CheckName(options.name, "a node");
  Projects projects(options.projects_file);
  const auto [directory, lock] = TakeDirectory(options);
  const std::string token = options.token ? *options.token : LoadOrMakeToken(directory / "token");
  ServerMetrics metrics;
  http::ServerOptions listening = options.http;
  listening.on_response = [&](int status) { metrics.CountResponse(status); };
  // A private server hides no paths in its errors, because its only client supplied them.
  const Redactor redactor =
      options.is_private ? Redactor({}, {}) : Redactor(options.node.root, options.node.stores);
  listening.describe_error = [&](int status, const std::exception& error) {
    if (status == 500 && !options.is_private) Warn(error.what());
    return redactor(error.what());
  };
  http::Server server(listening);

  Admission admission(WithinDescriptorLimit(options.admission), directory, options.cgroup_parent);
  LogDirectory logs(directory / "logs", options.log_bytes, options.log_age);
  ThreadPool workers(kMaxWorkers);
  // Start one worker now, so that the ClientPoller's thread never has to wait for the first one.
  workers.Run([] {});
  Quotas quotas(projects);
  UseCounts uses(directory / "uses.txt");
  StallSampler stalls;
  NodeServices services{admission, logs,     metrics,
                        workers,   quotas,   uses,
                        stalls,    redactor, options.make_fleet ? options.name : ""};
  // A private server needs no hold file, because its sandboxes end with it.
  NodeLayers layers(options.node,
                    options.is_private ? Path() : NodeRoot(options.node.root).holds() / "server");
  Networks networks(options.services);
  agent::ClientPoller poller;
  const Path agent = OwnProgramPath().parent_path() / "dsec-agent";
  ContainerPool pool(
      {directory, agent, options.cgroup_parent, options.default_limits, options.pool_size}, poller);
  ContainerBackend containers(directory, options.pool_size, pool, layers, networks, poller);
  FnCallBackend calls(containers, options.pool_size, options.node.linger);
  DiskGuard vm_guard(directory / "vms");
  VmBackends vms(
      {options.vms, {options.guest_directory, agent}, pool, layers, networks, poller, vm_guard},
      directory);
  SandboxTable table(services,
                     {{"container", &containers},
                      {"fncall", &calls},
                      {"microvm", &vms.microvm()},
                      {"vm", &vms.full_vm()}},
                     layers, networks);
  ApiContext context{services,
                     table,
                     networks,
                     layers,
                     options.default_limits,
                     {options.name, options.advertised_url.value_or(server.url()), options.tier}};

  // _exit() runs no destructors, so without this the pools' cgroups would outlive us.
  const auto retire_pools = [&] {
    calls.Shutdown();
    containers.Shutdown();
  };
  std::unique_ptr<Fleet> fleet;
  int status = 0;
  try {
    if (options.make_fleet) fleet = options.make_fleet(context, directory);
    if (options.is_private) RemoveAll(table);
    server.Start([&](http::Exchange& exchange) {
      Request request(context, exchange, Authenticate(exchange, token, projects));
      fleet ? fleet->Handle(request) : Dispatch(request);
    });
    if (fleet) fleet->Join();
    ReplaceFile(directory / "url", server.url() + "\n");
    until_stopped(server.url(), token);
    if (options.is_private) RemoveAll(table);
    retire_pools();
    layers.SaveHolds();
    logs.SyncAndPrune();
    uses.Save();
  } catch (const std::exception& error) {
    Warn(error.what());
    BestEffort(retire_pools);
    status = 1;
  }
  _exit(status);
}

}  // namespace dsec

#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/socket.h"
#include "fs/daemon.h"
#include "layerstore/codec.h"

namespace dsec {
namespace {

using Command = std::vector<std::string>;

constexpr Duration kLockPatience = std::chrono::seconds(30);
constexpr Duration kPauseAfterFailedStart(200);

// Returns nothing if another holder serves. One that is still starting or stopping is waited for.
Fd LockRoot(const NodeRoot& root) {
  Fd lock = Open(root.lock(), O_RDWR | O_CREAT, 0600);
  const Clock::time_point deadline = Clock::now() + kLockPatience;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) FailErrno("cannot lock {}", root.lock().native());
    if (ConnectTo(root.socket())) return {};
    if (Clock::now() > deadline) {
      Fail("another process holds {} and does not answer; end it", root.lock().native());
    }
    std::this_thread::sleep_for(Duration(5));
  }
  return lock;
}

Mount MountRunDirectory(const NodeRoot& root) {
  // Whatever a holder that was killed has left.
  while (umount2(root.run().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) continue;
  if (errno == EPERM) Fail("serving layers needs root (CAP_SYS_ADMIN); run this with sudo");
  Mount run("dsec", root.run(), "tmpfs", MS_NODEV | MS_NOSUID, "mode=700");
  // Thousands of layers must not spread to every namespace on the machine.
  Check(mount(nullptr, root.run().c_str(), nullptr, MS_PRIVATE, nullptr), "cannot make {} private",
        root.run().native());
  for (const Path& directory :
       {root.devices(), root.mounts(), root.mount_records(), root.lease_records()}) {
    MakeDirectories(directory);
  }
  return run;
}

// Returns the connection, having saved its first request for every worker to replay.
Fd MountDevices(const NodeRoot& root) {
  Fd connection(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!connection)
    Fail("{}; run `modprobe fuse`", SystemError(errno, "cannot open /dev/fuse").what());
  Mount("dsecfsd", root.devices(), "fuse.dsecfsd", MS_RDONLY | MS_NODEV | MS_NOSUID,
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions",
                    connection.get()))
      .Release();  // It goes with the directory above it.
  std::string init(64 * kKiB, '\0');
  init.resize(Check(read(connection.get(), init.data(), init.size()), "cannot read /dev/fuse"));
  WriteFile(root.fuse_init(), init);
  return connection;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns once the worker serves.
Process StartWorker(const Command& command, SpawnOptions options) {
  Pipe ready = MakePipe();
  options.descriptors[kReadyPipe] = ready.write_end.get();
  Process worker = Process::Spawn(command, options);
  ready.write_end.Reset();
  const std::string report = ReadToEnd(ready.read_end.get(), "the worker's report");
  if (report.empty()) Fail("{} ended before it served", command.front());
  if (report != kWorkerReady) Fail("{}", report);
  return worker;
}

// Waits for one of `signals`, and returns whether it asks us to stop.
bool AwaitStopOrEnd(const sigset_t& signals, const Process& worker) {
  for (;;) {
    siginfo_t ended{};
    waitid(P_PID, worker.pid(), &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0) return false;
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal == SIGTERM || signal == SIGINT) return true;
  }
}

}  // namespace

void SetWorkerCommand(const NodeRoot& root, const Command& command) {
  ReplaceFile(root.worker_command(), EncodeFields(command));
}

void RunHolder(const NodeRoot& root, const Command& worker_command,
               const std::function<void()>& on_ready) {
  root.Prepare();
  const Fd lock = LockRoot(root);
  if (!lock) {
    on_ready();
    return;
  }
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  RaiseDescriptorLimit();

  const Mount run = MountRunDirectory(root);
  const Fd connection = MountDevices(root);
  const Fd watches(Check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "cannot start inotify"));
  const Fd listener = ListenAt(root.socket());
  const SpawnOptions spawn{.descriptors = {{kFuseConnection, connection.get()},
                                           {kControlSocket, listener.get()},
                                           {kLeaseWatches, watches.get()},
                                           {kRootLock, lock.get()}},
                           .directory = "/"};
  Command working = worker_command;
  SetWorkerCommand(root, working);
  Process worker = StartWorker(working, spawn);
  on_ready();

  for (;;) {
    const bool stop = AwaitStopOrEnd(signals, worker);
    if (stop) worker.Signal(SIGINT);
    const int status = worker.Wait();
    if (stop || status == kWorkerStopped) return;
    if (status != kWorkerRestarts) spdlog::error("the worker ended with status {}", status);
    while (worker.pid() < 0) {
      try {
        const auto command = DecodeFields<Command>(ReadFile(root.worker_command()), "command");
        worker = StartWorker(command, spawn);
        working = command;
      } catch (const Error& error) {
        spdlog::error("cannot start a worker: {}", error.what());
        SetWorkerCommand(root, working);  // A new program that fails gives way to the old one.
        const timespec pause{0, std::chrono::nanoseconds(kPauseAfterFailedStart).count()};
        const int signal = sigtimedwait(&signals, nullptr, &pause);
        if (signal == SIGTERM || signal == SIGINT) return;
      }
    }
  }
}

}  // namespace dsec

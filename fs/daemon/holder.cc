#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/process.h"
#include "base/socket.h"
#include "fs/daemon/daemon.h"
#include "fs/handover/held_descriptors.h"
#include "fs/handover/request_journal.h"
#include "fs/handover/systemd_descriptors.h"
#include "fs/log/log.h"
#include "layerstore/core/codec.h"

namespace dsec {
namespace {

using Command = std::vector<std::string>;

constexpr Duration kLockTimeout = std::chrono::seconds(30);
constexpr Duration kPauseAfterFailedStart(200);
constexpr Duration kRepeatedCrashWindow = std::chrono::minutes(1);

// Returns an empty Fd if another holder is serving. Waits for a holder that is still starting or
// stopping.
Fd LockRoot(const NodeRoot& root) {
  Fd lock = Open(root.lock(), O_RDWR | O_CREAT, 0600);
  const Clock::time_point deadline = Clock::now() + kLockTimeout;
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) FailErrno("cannot lock {}", root.lock().native());
    if (ConnectTo(root.socket())) return {};
    if (Clock::now() > deadline) {
      Fail("another process holds {} and does not answer; end that process", root.lock().native());
    }
    std::this_thread::sleep_for(Duration(5));
  }
  return lock;
}

// Without root, a node serves only driver=fuse, and mounts nothing itself.
Mount MakeRunDirectory(const NodeRoot& root) {
  Mount run;
  if (geteuid() == 0) {
    // Unmount anything that a killed holder left behind.
    while (umount2(root.run().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) continue;
    if (errno == EPERM)
      Fail("root may not mount here; give it CAP_SYS_ADMIN, or run this as another user");
    run = Mount("dsec", root.run(), "tmpfs", MS_NODEV | MS_NOSUID, "mode=700");
    // The mounts of thousands of layers must not propagate to every namespace on the machine.
    Check(mount(nullptr, root.run().c_str(), nullptr, MS_PRIVATE, nullptr),
          "cannot make {} private", root.run().native());
  }
  for (const Path& directory : {root.mounts(), root.mount_records(), root.lease_records()})
    MakeDirectories(directory);
  return run;
}

// Mounts the FUSE filesystem of device files, and returns its connection.
Fd MountDevices(const NodeRoot& root) {
  if (geteuid() != 0) return Open("/dev/null", O_RDONLY);
  MakeDirectories(root.devices());
  Fd connection(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!connection)
    Fail("{}; run `modprobe fuse`", SystemError(errno, "cannot open /dev/fuse").what());
  Mount("dsecfsd", root.devices(), "fuse.dsecfsd", MS_RDONLY | MS_NODEV | MS_NOSUID,
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions",
                    connection.get()))
      .Release();  // It is unmounted together with the run directory.
  return connection;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns once the worker serves.
Process StartWorker(const Command& command, SpawnOptions options,
                    HeldDescriptors& held_descriptors) {
  Fd channel = held_descriptors.Connect();
  options.descriptors[kHolderChannel] = channel.get();
  Pipe ready = MakePipe();
  options.descriptors[kReadyPipe] = ready.write_end.get();
  Process worker = Process::Spawn(command, options);
  ready.write_end.Reset();
  channel.Reset();
  held_descriptors.HandOver();
  const std::string report = ReadToEnd(ready.read_end.get(), "the worker's report");
  if (report.empty()) Fail("{} ended before it was ready to serve", command.front());
  if (report != kWorkerReady) Fail("{}", report);
  return worker;
}

// The last worker that started successfully. An upgrade replaces the program's file, so the old
// file is kept open.
struct LastGoodWorker {
  Command command;
  Fd program;

  LastGoodWorker(Command started, const Process& worker)
      : command(std::move(started)),
        program(open(fmt::format("/proc/{}/exe", worker.pid()).c_str(), O_RDONLY | O_CLOEXEC)) {}

  Process Start(SpawnOptions options, HeldDescriptors& held_descriptors,
                const std::string& reason) const {
    Command again = command;
    if (program) {
      options.descriptors[kOwnProgram] = program.get();
      again.front() = PathOfFd(kOwnProgram);
    }
    options.variables[kStartProblemVariable] = reason;
    return StartWorker(again, options, held_descriptors);
  }
};

// Returns no process if neither the wanted worker nor the last good one starts.
Process ReplaceWorker(const NodeRoot& root, const SpawnOptions& options,
                      HeldDescriptors& held_descriptors, LastGoodWorker& good) {
  std::string problem;
  try {
    auto command = DecodeFields<Command>(ReadFile(root.worker_command()), "command");
    Process worker = StartWorker(command, options, held_descriptors);
    good = LastGoodWorker(std::move(command), worker);
    return worker;
  } catch (const Error& error) {
    problem = error.what();
  }
  Log(Severity::kError, "worker_failed_to_start", {{"error", problem}});
  Process worker;
  BestEffort([&] { SetWorkerCommand(root, good.command); });
  BestEffort([&] { worker = good.Start(options, held_descriptors, problem); });
  return worker;
}

bool IsCrash(int status) {
  return status == 128 + SIGABRT || status == 128 + SIGSEGV || status == 128 + SIGBUS;
}

// Damaged cache files could crash every new worker, and readers would then wait for ever.
void EmptyCache(const NodeRoot& root) {
  Log(Severity::kWarning, "cache_emptied", {{"reason", "two workers crashed within a minute"}});
  BestEffort([&] { EmptyDirectory(root.cache()); });
}

bool EndsHolder(int signal) { return signal == SIGTERM || signal == SIGINT || signal == SIGUSR1; }

// Everything that must stay open for the mounts to keep working.
struct HolderState {
  Fd lock;  // Declared first, so that it is released last.
  Mount run;
  Fd connection;
  Fd journal;
  Fd listener;
  Fd watches;
  HeldItems kept;
};

// The result has no lock if another holder is serving.
HolderState CreateHolderState(const NodeRoot& root) {
  HolderState held{LockRoot(root)};
  if (!held.lock) return held;
  held.run = MakeRunDirectory(root);
  held.connection = MountDevices(root);
  held.journal = RequestJournal::Make();
  held.watches = Fd(Check(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "cannot start inotify"));
  held.listener = ListenAt(root.socket());
  return held;
}

// Takes over from the previous holder, if systemd has kept all of its descriptors for this root.
std::optional<HolderState> InheritHolderState(const NodeRoot& root) {
  HeldItems items = TakeStoredItems();
  const auto own = items.extract(kStoredHolder);
  std::error_code absent;
  if (own && own.mapped().bytes == root.path() && exists(root.worker_command(), absent)) {
    std::vector<Fd>& found = own.mapped().descriptors;
    pollfd connection{found.at(0).get(), 0, 0};
    if (poll(&connection, 1, 0) == 0) {
      return HolderState{std::move(found.at(4)), geteuid() == 0 ? Mount(root.run()) : Mount(),
                         std::move(found[0]),    std::move(found[1]),
                         std::move(found[2]),    std::move(found[3]),
                         std::move(items)};
    }
  }
  if (own) DropStoredItem(kStoredHolder);
  for (const auto& [id, item] : items) DropStoredItem(id);
  return std::nullopt;
}

// Waits for a signal that ends the holder, and returns it. Returns 0 if the worker ends first.
int AwaitStopOrEnd(const Fd& signals, const Process& worker, HeldDescriptors& held_descriptors) {
  for (;;) {
    siginfo_t ended{};
    waitid(P_PID, worker.pid(), &ended, WEXITED | WNOHANG | WNOWAIT);
    pollfd sources[] = {{signals.get(), POLLIN}, {held_descriptors.channel(), POLLIN}};
    // If the worker has ended, first receive any descriptors that it sent just before.
    if (poll(sources, std::size(sources), ended.si_pid != 0 ? 0 : -1) == 0) return 0;
    if (sources[1].revents != 0) held_descriptors.Receive();
    signalfd_siginfo signal{};
    if (sources[0].revents != 0 && read(signals.get(), &signal, sizeof signal) > 0 &&
        EndsHolder(static_cast<int>(signal.ssi_signo))) {
      return static_cast<int>(signal.ssi_signo);
    }
  }
}

}  // namespace

void SetWorkerCommand(const NodeRoot& root, const Command& command) {
  ReplaceFile(root.worker_command(), EncodeFields(command));
}

void RunHolder(const NodeRoot& root, const Command& worker_command,
               const std::function<void()>& on_ready) {
  root.Prepare();
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGUSR1})
    sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  RaiseDescriptorLimit();
  std::optional<HolderState> inherited = InheritHolderState(root);
  // Do not own the inherited mounts yet. If this start fails, the next one can still take them
  // over.
  const Path inherited_run = inherited ? inherited->run.Release() : Path();
  HolderState held = inherited ? std::move(*inherited) : CreateHolderState(root);
  if (!held.lock) {
    on_ready();
    return;
  }

  const Fd arrived(Check(signalfd(-1, &signals, SFD_CLOEXEC), "cannot wait for signals"));
  const SpawnOptions spawn{.descriptors = {{kFuseConnection, held.connection.get()},
                                           {kFuseJournal, held.journal.get()},
                                           {kControlSocket, held.listener.get()},
                                           {kLeaseWatches, held.watches.get()},
                                           {kRootLock, held.lock.get()}},
                           .directory = "/"};
  SetWorkerCommand(root, worker_command);
  StoreItem(kStoredHolder, root.path(),
            {held.connection.get(), held.journal.get(), held.listener.get(), held.watches.get(),
             held.lock.get()});
  HeldDescriptors held_descriptors(std::move(held.kept));
  Process worker = StartWorker(worker_command, spawn, held_descriptors);
  if (inherited) held.run = Mount(inherited_run);
  LastGoodWorker good(worker_command, worker);
  on_ready();

  Clock::time_point crash_window_end;
  for (;;) {
    const int stop = AwaitStopOrEnd(arrived, worker, held_descriptors);
    if (stop == SIGUSR1) held.run.Release();
    if (stop != 0) worker.Signal(stop == SIGUSR1 ? SIGTERM : SIGINT);
    const int status = worker.Wait();
    if (stop != 0 || status == kWorkerStopped) return;
    if (status != kWorkerRestarts)
      Log(Severity::kError, "worker_ended", {{"status", std::to_string(status)}});
    if (IsCrash(status) &&
        Clock::now() < std::exchange(crash_window_end, Clock::now() + kRepeatedCrashWindow))
      EmptyCache(root);
    while ((worker = ReplaceWorker(root, spawn, held_descriptors, good)).pid() < 0) {
      const timespec pause{0, std::chrono::nanoseconds(kPauseAfterFailedStart).count()};
      const int signal = sigtimedwait(&signals, nullptr, &pause);
      if (signal == SIGUSR1) held.run.Release();
      if (EndsHolder(signal)) return;
    }
  }
}

}  // namespace dsec

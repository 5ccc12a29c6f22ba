#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include <fcntl.h>
#include <sys/mman.h>
#include <cstdlib>
#include "base/mount.h"
#include "base/signals.h"
#include "base/units.h"
#include "fs/daemon/control_server.h"
#include "fs/daemon/daemon.h"
#include "fs/handover/systemd_descriptors.h"
#include "fs/log/log.h"

namespace dsec {
namespace {

// Each client has a thread, which may wait for a store. The limit must therefore cover a whole
// burst of starts.
constexpr size_t kMaxClients = 1024;
constexpr int kTickMilliseconds = 500;

// Must be called before any thread starts, so that all of them inherit the mask.
Fd TakeSignals() {
  for (const int signal : {SIGPIPE, SIGHUP, SIGXFSZ}) std::signal(signal, SIG_IGN);
  return CatchSignals({SIGINT, SIGTERM});
}

// Chunks are allocated and freed at a high rate, and faulting in new memory for them costs as much
// as hashing them. So all threads share one heap, which always has room for a usual start.
void KeepMemoryReady() {
  constexpr int kRoom = 32 * kMiB;
  constexpr size_t kHugePage = 2 * kMiB;
  constexpr int kDefaultMappings = 65536;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  mallopt(M_TOP_PAD, kRoom);
  mallopt(M_TRIM_THRESHOLD, 2 * kRoom);
  // This block must come from the heap, which keeps its pages once it is freed.
  mallopt(M_MMAP_MAX, 0);
  const std::unique_ptr<void, void (*)(void*)> room(std::aligned_alloc(kHugePage, kRoom),
                                                    std::free);
  mallopt(M_MMAP_MAX, kDefaultMappings);
  madvise(room.get(), kRoom, MADV_HUGEPAGE);
  madvise(room.get(), kRoom, MADV_POPULATE_WRITE);
}

// Each time that the kernel doubles the descriptor table of a process with threads, everyone who
// opens something waits for about 10 ms. A start would meet that twice, so it happens now.
void GrowDescriptorTable() {
  constexpr int kRoom = 4096;
  const Fd highest(fcntl(kControlSocket, F_DUPFD_CLOEXEC, kRoom - 1));
}

// Returns the exit status.
int Serve(Node& node, ThreadPool& clients, const Fd& signals) {
  pollfd sources[] = {{signals.get(), POLLIN}, {kControlSocket, POLLIN}, {kLeaseWatches, POLLIN}};
  for (Clock::time_point next_tick = Clock::now();;) {
    poll(sources, std::size(sources), kTickMilliseconds);
    signalfd_siginfo signal{};
    if (sources[0].revents != 0 && read(signals.get(), &signal, sizeof signal) > 0) {
      return signal.ssi_signo == SIGINT ? kWorkerStopped : kWorkerRestarts;
    }
    if (sources[1].revents != 0) {
      const auto client =
          std::make_shared<Fd>(accept4(kControlSocket, nullptr, nullptr, SOCK_CLOEXEC));
      if (*client) clients.Run([&node, client] { ServeClient(node, *client); });
    }
    if (sources[2].revents != 0) node.leases().ReadEvents();
    if (Clock::now() < next_tick) continue;
    next_tick = Clock::now() + Duration(kTickMilliseconds);
    node.layers().background().Run([&node] { BestEffort([&] { node.DoHousekeeping(); }); });
    // If the socket has been deleted, nobody can ask the daemon to stop. It stops by itself once
    // nothing is in use.
    if (access(node.root().socket().c_str(), F_OK) != 0 && errno == ENOENT &&
        BestEffort([&] { node.PrepareToStop(); })) {
      return kWorkerStopped;
    }
  }
}

}  // namespace

// The worker exits without running destructors. Unanswered reads go to the next worker, as they do
// after a kill, so a restart and a crash take the same path.
void RunWorker(const NodeRoot& root, const WorkerOptions& options) {
  Fd ready(kReadyPipe);
  StartLog();
  try {
    const Fd signals = TakeSignals();
    KeepMemoryReady();
    GrowDescriptorTable();
    Node node(root, options);
    ThreadPool clients(kMaxClients);
    WriteAll(ready.get(), kWorkerReady, "the holder's pipe");
    ready.Reset();
    Log(Severity::kInfo, "worker_started", {{"root", root.path().native()}});

    int status = 1;
    BestEffort([&] { status = Serve(node, clients, signals); });
    node.FinishPublishing();
    node.layers().cache().Drain();
    node.layers().cache().disk().Flush();
    if (status == kWorkerStopped) {
      DropStoredItem(kStoredHolder);
      unlink(root.socket().c_str());
      // Unmounts the run directory. The holder would do that too, but it may have been killed.
      const Mount run(root.run());
    }
    _exit(status);
  } catch (const std::exception& error) {
    BestEffort([&] { WriteAll(ready.get(), error.what(), "the holder's pipe"); });
    _exit(1);
  }
}

}  // namespace dsec

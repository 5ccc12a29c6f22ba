#include "launcher/agent/nursery.h"

#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "launcher/agent/execute.h"

namespace dsec::agent {
namespace {

constexpr int kReport = 3;
// It must fit an empty pipe, however few pages the kernel gave that.
constexpr size_t kMaxStartProblemBytes = 2000;

}  // namespace

std::optional<std::string_view> ReadWaiting(int fd) {
  static char buffer[65536];
  const ssize_t count = read(fd, buffer, sizeof buffer);
  if (count > 0) return std::string_view(buffer, count);
  if (count < 0 && errno == EAGAIN) return std::string_view();
  return std::nullopt;  // A terminal's end is EIO.
}

Fd WithoutBlocking(Fd fd) {
  Check(fcntl(fd.get(), F_SETFL, O_NONBLOCK), "cannot set up a stream");
  return fd;
}

std::optional<Problem> Child::TakeProblem() {
  const Fd report = std::move(report_);
  std::optional<Problem> problem;
  if (const std::string_view bytes = ReadWaiting(report.get()).value_or(""); !bytes.empty()) {
    BestEffort([&] { problem = DecodeFields<Problem>(bytes, "report"); });
  }
  return problem;
}

void Child::Signal(int signal) const {
  if (signal == SIGKILL) {
    BestEffort([this] {
      WriteAll(OpenAt(parent_, cgroup_ + "/cgroup.kill", O_WRONLY).get(), "1", "cgroup.kill");
    });
  } else if (!status_ && kill(-pid_, signal) != 0) {
    kill(pid_, signal);  // Just after its start, it has no group of its own yet.
  }
}

bool Child::IsGone() const {
  std::string events;
  BestEffort([&] {
    events = ReadToEnd(OpenAt(parent_, cgroup_ + "/cgroup.events", O_RDONLY).get(), "events");
  });
  return status_ && events.find("populated 1") == std::string::npos;
}

Nursery::Nursery(const Surroundings& surroundings) : surroundings_(surroundings) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  endings_.Reset(Check(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "cannot watch jobs"));
  // A child inherits this, so a signal that comes before it is ready waits for it.
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGPIPE);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

std::shared_ptr<Child> Nursery::Spawn(std::array<int, 3> streams,
                                      const std::function<void()>& body) {
  const int parent = surroundings_.cgroup.get();
  auto child = std::make_shared<Child>(parent, std::to_string(++spawned_));
  Pipe report = MakePipe();
  child->report_ = WithoutBlocking(std::move(report.read_end));
  Check(mkdirat(parent, child->cgroup_.c_str(), 0755), "cannot make the command's cgroup");
  spent_cgroups_.push_back(child->cgroup_);
  child->pid_ = Check(ForkInto(OpenAt(parent, child->cgroup_, O_PATH | O_DIRECTORY).get()),
                      "cannot start a process");
  if (child->pid_ == 0) RunChild(streams, report.write_end.get(), body);
  spent_cgroups_.pop_back();
  return running_[child->pid_] = child;
}

void Nursery::RunChild(std::array<int, 3> streams, int report,
                       const std::function<void()>& body) const {
  try {
    // Moving only oneself, as a thread, spares the kernel a lock that takes milliseconds.
    for (const Fd& tasks : surroundings_.more_cgroups) WriteAll(tasks.get(), "0", "a cgroup");
    Check(setsid(), "cannot start a session");
    for (int number = 0; number < 3; ++number) {
      Check(dup2(streams[number], number), "cannot connect the command's streams");
    }
    if (report != kReport) report = Check(dup3(report, kReport, O_CLOEXEC), "cannot keep a pipe");
    // Before any path is looked up, since /proc/self/fd would lead to the host.
    Check(close_range(kReport + 1, ~0U, 0), "cannot close the agent's descriptors");
    surroundings_.confine();
    body();
    _exit(0);
  } catch (const std::exception& caught) {
    const auto* error = dynamic_cast<const Error*>(&caught);
    const Problem problem{static_cast<int>(error != nullptr ? error->kind() : ErrorKind::kFailed),
                          std::string(caught.what()).substr(0, kMaxStartProblemBytes)};
    BestEffort([&] { WriteAll(report, EncodeFields(problem), "the report"); });
    // Even EIO may be the sandbox's doing, by a program that is cut short. The node knows whether
    // a layer's read failed.
    const bool missing = error != nullptr && error->kind() == ErrorKind::kNotFound;
    _exit(missing ? kStatusNotFound : kStatusCannotRun);
  }
}

void Nursery::Watch(std::vector<pollfd>& watched) const {
  watched.push_back({endings_.get(), POLLIN});
  for (const Fd& pipe : drained_) watched.push_back({pipe.get(), POLLIN});
}

void Nursery::Advance() {
  std::erase_if(drained_, [](const Fd& pipe) { return !ReadWaiting(pipe.get()); });
  if (ReadWaiting(endings_.get()) == "") return;
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    if (const auto ended = running_.extract(pid)) {
      Child& child = *ended.mapped();
      child.status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      spent_cgroups_.push_back(child.cgroup_);
    }
  }
  // The last process in a cgroup is an orphan, and so its end also comes here.
  std::erase_if(spent_cgroups_, [this](const std::string& name) {
    return unlinkat(surroundings_.cgroup.get(), name.c_str(), AT_REMOVEDIR) == 0;
  });
}

}  // namespace dsec::agent

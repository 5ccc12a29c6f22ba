#include "launcher/agent/process_table.h"

#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <sys/resource.h>
#include "base/error.h"
#include "launcher/agent/execute.h"

namespace dsec::agent {
namespace {

constexpr int kReport = 3;
// The report must fit in an empty pipe, even one to which the kernel gave a single page.
constexpr size_t kMaxStartProblemBytes = 2000;

}  // namespace

ProcessTable::ProcessTable(const Resources& resources) : resources_(resources) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  endings_.Reset(Check(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "cannot watch jobs"));
  // Children inherit this mask, so a signal that arrives before a child is ready stays pending.
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGPIPE);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

Fd ProcessTable::MakeCgroup(const std::string& name) const {
  const int parent = resources_.cgroup.get();
  Check(mkdirat(parent, name.c_str(), 0755), "cannot make the command's cgroup");
  Fd cgroup = OpenAt(parent, name, O_PATH | O_DIRECTORY);
  for (const auto& [file, text] : resources_.job_limits)
    WriteAll(OpenAt(cgroup.get(), file, O_WRONLY).get(), text, file);
  return cgroup;
}

std::shared_ptr<Child> ProcessTable::Spawn(const std::vector<int>& streams, Limited limited,
                                           const std::function<void()>& body) {
  if (!resources_.cgroup) limited = Limited::kNo;
  auto child = std::make_shared<Child>(resources_,
                                       limited == Limited::kYes ? std::to_string(++spawned_) : "");
  Pipe report = MakePipe();
  child->report_ = WithoutBlocking(std::move(report.read_end));
  spent_.push_back({child});
  const Fd cgroup = limited == Limited::kYes ? MakeCgroup(child->cgroup_) : Fd();
  child->pid_ = Check(ForkInto(cgroup.get()), "cannot start a process");
  if (child->pid_ == 0) RunChild(streams, report.write_end.get(), limited, body);
  spent_.pop_back();
  return running_[child->pid_] = child;
}

void ProcessTable::RunChild(const std::vector<int>& streams, int report, Limited limited,
                            const std::function<void()>& body) const {
  try {
    // Writing 0 to `tasks` moves only this thread, which avoids a kernel lock that takes
    // milliseconds.
    for (const Fd& tasks : resources_.more_cgroups) {
      if (limited == Limited::kYes) WriteAll(tasks.get(), "0", "a cgroup");
    }
    Check(setsid(), "cannot start a session");
    for (int number = 0; number < 3; ++number) {
      Check(dup2(streams[number], number), "cannot connect the command's streams");
    }
    // Copy the extra stream above descriptors 3 and 4, which are about to be overwritten.
    const int extra = streams.size() > 3 ? fcntl(streams[3], F_DUPFD, kExtraDescriptor + 1) : -1;
    if (report != kReport) report = Check(dup3(report, kReport, O_CLOEXEC), "cannot keep a pipe");
    if (extra >= 0) Check(dup2(extra, kExtraDescriptor), "cannot connect the command's streams");
    // Close the rest before any path is looked up, because /proc/self/fd would lead to the host.
    Check(close_range((extra >= 0 ? kExtraDescriptor : kReport) + 1, ~0U, 0),
          "cannot close the agent's descriptors");
    resources_.confine();
    body();
    _exit(0);
  } catch (const std::exception& caught) {
    const auto* error = dynamic_cast<const Error*>(&caught);
    Problem problem{static_cast<int>(error != nullptr ? error->kind() : ErrorKind::kFailed),
                    std::string(caught.what()).substr(0, kMaxStartProblemBytes)};
    if (error != nullptr && error->error_number() == EIO)
      problem.kind = static_cast<int>(ErrorKind::kUnavailable);
    BestEffort([&] { WriteAll(report, EncodeFields(problem), "the report"); });
    // Even EIO may be the sandbox's own fault, for example if a program's file is truncated. Only
    // the node knows whether a layer read failed.
    const bool missing = error != nullptr && error->kind() == ErrorKind::kNotFound;
    _exit(missing ? kStatusNotFound : kStatusCannotRun);
  }
}

void ProcessTable::Watch(std::vector<pollfd>& watched) const {
  watched.push_back({endings_.get(), POLLIN});
  for (const Fd& pipe : drained_) watched.push_back({pipe.get(), POLLIN});
}

void ProcessTable::Advance() {
  std::erase_if(drained_, [](const Fd& pipe) { return !ReadAvailable(pipe.get()); });
  if (ReadAvailable(endings_.get()) != "") Reap();
  for (auto spent = spent_.begin(); spent != spent_.end();) {
    const std::string& name = spent->child->cgroup_;
    const bool gone =
        spent->child.use_count() == 1 && std::exchange(spent->may_be_empty, false) &&
        (unlinkat(resources_.cgroup.get(), name.c_str(), AT_REMOVEDIR) == 0 || errno == ENOENT);
    spent = gone ? spent_.erase(spent) : std::next(spent);
  }
}

void ProcessTable::Reap() {
  int status = 0;
  rusage usage{};
  for (pid_t pid = 0; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;) {
    if (const auto ended = running_.extract(pid)) {
      Child& child = *ended.mapped();
      child.status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
      child.peak_bytes_ = static_cast<uint64_t>(usage.ru_maxrss) * kKiB;
      spent_.push_back({ended.mapped()});
    }
  }
  // A cgroup's last process is an orphan that we reap, so any of these cgroups may now be empty.
  for (EndedChild& spent : spent_) spent.may_be_empty = true;
}

}  // namespace dsec::agent

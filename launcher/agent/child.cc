#include "launcher/agent/child.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "launcher/limits/cgroup_tree.h"

namespace dsec::agent {
namespace {

// Returns 0 if the process has ended.
pid_t ParentOf(const Fd& processes, pid_t pid) {
  constexpr std::string_view kField = "\nPPid:";
  pid_t parent = 0;
  BestEffort([&] {
    const std::string status =
        ReadToEnd(OpenAt(processes.get(), fmt::format("{}/status", pid), O_RDONLY).get(), "status");
    parent = std::stoi(status.substr(status.rfind(kField) + kField.size()));
  });
  return parent;
}

}  // namespace

std::optional<std::string_view> ReadAvailable(int fd) {
  static char buffer[65536];
  const ssize_t count = read(fd, buffer, sizeof buffer);
  if (count > 0) return std::string_view(buffer, count);
  if (count < 0 && errno == EAGAIN) return std::string_view();
  return std::nullopt;  // A terminal reports its end as EIO.
}

Fd WithoutBlocking(Fd fd) {
  Check(fcntl(fd.get(), F_SETFL, O_NONBLOCK), "cannot set up a stream");
  return fd;
}

Pipe MakeOpenPipe() {
  Pipe pipe = MakePipe();
  Check(fchmod(pipe.read_end.get(), 0666), "cannot open a pipe to all users");
  return pipe;
}

std::optional<Problem> Child::TakeProblem() {
  const Fd report = std::move(report_);
  std::optional<Problem> problem;
  if (const std::string_view bytes = ReadAvailable(report.get()).value_or(""); !bytes.empty()) {
    BestEffort([&] { problem = DecodeFields<Problem>(bytes, "report"); });
  }
  return problem;
}

std::string Child::Read(const char* file) const {
  std::string text;
  if (cgroup_.empty()) return text;
  BestEffort([&] {
    text = ReadToEnd(OpenAt(resources_.cgroup.get(), Path(cgroup_) / file, O_RDONLY).get(), file);
  });
  return text;
}

void Child::Write(const char* file, const char* text) const {
  BestEffort([&] {
    WriteAll(OpenAt(resources_.cgroup.get(), Path(cgroup_) / file, O_WRONLY).get(), text, file);
  });
}

uint64_t Child::CpuMicroseconds() const {
  return FindCount(Read("cpu.stat"), "usage_usec").value_or(0);
}

std::set<pid_t> Child::Members() const {
  std::set<pid_t> members;
  const std::string list = Read("cgroup.procs");
  for (const std::string_view pid : Split(list, '\n')) {
    // A process outside our pid namespace is listed as 0.
    if (!pid.empty() && pid != "0") members.insert(std::stoi(std::string(pid)));
  }
  return members;
}

void Child::ProtectCurrentDescendants() {
  spared_ = Members();
  spared_.erase(pid_);
}

std::set<pid_t> Child::UnprotectedMembers() const {
  std::set<pid_t> unspared = Members();
  std::multimap<pid_t, pid_t> by_parent;
  std::vector<pid_t> spared(spared_.begin(), spared_.end());
  for (const pid_t pid : unspared) {
    if (spares_any() && !spared_.contains(pid))
      by_parent.emplace(ParentOf(resources_.processes, pid), pid);
  }
  for (size_t i = 0; i < spared.size(); ++i) {
    unspared.erase(spared[i]);
    while (const auto child = by_parent.extract(spared[i])) spared.push_back(child.mapped());
  }
  return unspared;
}

bool Child::HasStartedOthers() const {
  std::set<pid_t> others = UnprotectedMembers();
  others.erase(pid_);
  return !others.empty();
}

void Child::KillAll() const {
  if (!cgroup_.empty()) return Write("cgroup.kill", "1");
  SignalItself(SIGKILL);
}

void Child::SignalItself(int signal) const {
  if (!status_) kill(pid_, signal);
}

void Child::Signal(int signal) const {
  if (spares_any()) {
    // Freeze the processes, so that they cannot fork faster than we find them.
    Write("cgroup.freeze", "1");
    std::set<pid_t> told;
    for (size_t before = SIZE_MAX; std::exchange(before, told.size()) != told.size();) {
      for (const pid_t pid : UnprotectedMembers()) {
        if (told.insert(pid).second) kill(pid, signal);
      }
    }
    Write("cgroup.freeze", "0");
  } else if (signal == SIGKILL) {
    KillAll();
  } else if (!status_ && kill(-pid_, signal) != 0) {
    kill(pid_, signal);  // A process that has just started has no group of its own yet.
  }
}

}  // namespace dsec::agent

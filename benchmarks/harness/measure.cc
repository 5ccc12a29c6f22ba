#include "benchmarks/harness/measure.h"

#include <grp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "base/units.h"

namespace dsec {
namespace {

// This is long enough for `dsec run` to remove its sandbox.
constexpr int kGraceMilliseconds = 5000;
constexpr size_t kQuotedBytes = 400;

// This eventfd stays readable after an interrupt, so that every waiting thread sees it.
int interrupt_event = -1;

void OnInterrupt(int /*signal*/) {
  const uint64_t one = 1;
  [[maybe_unused]] const ssize_t written = write(interrupt_event, &one, sizeof one);
}

bool Readable(int fd, int milliseconds) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, milliseconds)) > 0;
}

Fd OutputFile() {
  Fd file(Check(memfd_create("output", MFD_CLOEXEC), "cannot make a memory file"));
  fcntl(file.get(), F_SETFL, O_APPEND);
  return file;
}

std::string ContentOf(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return ReadToEnd(file.get(), "a command's output");
}

std::string Tail(std::string_view text) {
  return std::string(Trim(text.substr(text.size() - std::min(text.size(), kQuotedBytes))));
}

std::vector<char*> Pointers(Words& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Process::Spawn() cannot chroot, and going through chroot(1) would slow the baselines down.
Process Start(const Launch& launch, const std::array<int, 3>& streams) {
  Words command = launch.command;
  Words environment;
  for (const auto& [name, value] : launch.variables) {
    environment.push_back(fmt::format("{}={}", name, value));
  }
  for (char** entry = environ; launch.root.empty() && *entry != nullptr; ++entry) {
    if (!launch.variables.contains(std::string(Split(*entry, '=')[0]))) {
      environment.emplace_back(*entry);
    }
  }
  const std::vector<char*> arguments = Pointers(command);
  std::vector<char*> variables = Pointers(environment);

  const pid_t pid = Check(fork(), "cannot start {}", command.at(0));
  if (pid != 0) return Process(pid);
  for (int target = 0; target < 3; ++target) dup2(streams[target], target);
  signal(SIGPIPE, SIG_DFL);
  environ = variables.data();
  const bool entered = launch.root.empty() || (chroot(launch.root.c_str()) == 0 &&
                                               chdir("/") == 0 && setgroups(0, nullptr) == 0 &&
                                               setgid(launch.gid) == 0 && setuid(launch.uid) == 0);
  if (entered && (launch.directory.empty() || chdir(launch.directory.c_str()) == 0)) {
    execvp(arguments[0], arguments.data());
  }
  const std::string_view reason = strerrordesc_np(errno);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, reason.data(), reason.size());
  _exit(127);
}

int Await(Process& process, rusage& usage) {
  const Fd ended = OpenPidFd(process.pid());
  std::array<pollfd, 2> events{{{ended.get(), POLLIN, 0}, {interrupt_event, POLLIN, 0}}};
  Check(TEMP_FAILURE_RETRY(poll(events.data(), events.size(), -1)), "cannot wait for a command");
  if (events[1].revents != 0) {
    process.Signal(SIGTERM);
    Readable(ended.get(), kGraceMilliseconds);
    StopIfInterrupted();
  }
  int status = 0;
  Check(wait4(process.Release(), &status, 0, &usage), "cannot wait for a command");
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Sample Run(const Launch& launch, const Fd& out) {
  StopIfInterrupted();
  const Fd err = OutputFile();
  Pipe input = MakePipe();
  if (launch.feed) fcntl(input.write_end.get(), F_SETPIPE_SZ, kMiB);

  const auto start = Clock::now();
  Process process = Start(launch, {input.read_end.get(), out.get(), err.get()});
  input.read_end.Reset();
  try {
    if (launch.feed) launch.feed(input.write_end.get());
  } catch (const Error& error) {
    // The command has stopped reading, and its status says whether that is a failure.
    if (error.error_number() != EPIPE) throw;
  }
  input.write_end.Reset();
  rusage usage{};
  const int status = Await(process, usage);
  Sample sample = CostOf(usage);
  sample.seconds = SecondsSince(start);

  if (status != 0) {
    const int kind = status - kFirstStatusByKind;
    const bool has_kind =
        launch.variables.contains(kStatusByKindVariable) && kind >= 0 && kind < kFirstStatusByKind;
    Fail(has_kind ? static_cast<ErrorKind>(kind) : ErrorKind::kFailed, "`{}` exited with {}: {}",
         Join(launch.command, " "), status, Tail(ContentOf(err)));
  }
  if (launch.expected_output && ContentOf(out) != *launch.expected_output) {
    Fail("`{}` printed '{}' in place of '{}'", Join(launch.command, " "), Tail(ContentOf(out)),
         Tail(*launch.expected_output));
  }
  return sample;
}

}  // namespace

Sample Measure(const Launch& launch) { return Run(launch, OutputFile()); }

std::string OutputOf(const Launch& launch) {
  const Fd out = OutputFile();
  Run(launch, out);
  return ContentOf(out);
}

Sample MeasureTogether(size_t count, const std::function<Sample(size_t)>& task) {
  std::vector<Sample> samples(count);
  const auto start = Clock::now();
  ParallelFor(count, count, [&](size_t index) { samples[index] = task(index); });
  Sample total{.seconds = SecondsSince(start)};
  for (const Sample& sample : samples) total.Beside(sample);
  return total;
}

Sample TimeEach(size_t count, Duration gap, const std::function<void()>& work) {
  std::vector<double> times(count);
  double sum = 0;
  for (double& seconds : times) {
    std::this_thread::sleep_for(gap);
    const auto start = Clock::now();
    work();
    sum += seconds = SecondsSince(start);
  }
  std::ranges::sort(times);
  return {.seconds = Median(times),
          .details = {{"mean_seconds", sum / static_cast<double>(count)},
                      {"p90_seconds", times[count * 9 / 10]}}};
}

Sample CostOf(const rusage& usage) {
  return {.written_bytes = static_cast<double>(usage.ru_oublock) * 512,
          .memory_bytes = static_cast<double>(usage.ru_maxrss) * kKiB};
}

void LoadIntoPageCache(const Path& file) {
  const Fd fd = Open(file, O_RDONLY);
  std::vector<char> buffer(128 * kKiB);
  while (ReadUpTo(fd.get(), buffer, file.native()) != 0) StopIfInterrupted();
}

void AwaitFile(const Path& path, const std::string& daemon) {
  const auto start = Clock::now();
  while (!exists(path)) {
    if (SecondsSince(start) > 10) Fail("{} did not start: {} is missing", daemon, path.native());
    if (Readable(interrupt_event, 1)) StopIfInterrupted();
  }
}

std::string Program(const std::string& name) {
  const Path path = OwnProgramPath().parent_path() / name;
  if (access(path.c_str(), X_OK) != 0) {
    Fail("{} is missing; build or install it beside dsec-bench", path.native());
  }
  return path;
}

void ThrowOnInterrupt() {
  interrupt_event = Check(eventfd(0, EFD_CLOEXEC), "cannot make an event");
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) signal(number, OnInterrupt);
  signal(SIGPIPE, SIG_IGN);
}

void StopIfInterrupted() {
  if (Readable(interrupt_event, 0)) Fail("interrupted");
}

}  // namespace dsec

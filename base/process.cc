#include "base/process.h"

#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <sys/stat.h>
#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!variables.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

// Unlike a pipe, a file in memory never blocks its writer, so nobody has to read it while the
// command runs.
Fd MemoryFile() {
  return Fd(Check(memfd_create("dsec", MFD_CLOEXEC), "cannot make a memory file"));
}

int Rewound(const Fd& file) {
  Check(lseek(file.get(), 0, SEEK_SET), "cannot rewind a memory file");
  return file.get();
}

}  // namespace

Process::~Process() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  BestEffort([this] { Wait(); });
}

Process Process::Spawn(const std::vector<std::string>& arguments, const SpawnOptions& options) {
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const Cleanup destroy([&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  });

  // Duplicate the sources above the highest target number, so that no dup2() overwrites a source.
  const int first_free =
      options.descriptors.empty() ? 3 : std::max(3, options.descriptors.rbegin()->first + 1);
  std::vector<Fd> copies;
  for (const auto& [target, source] : options.descriptors) {
    copies.emplace_back(Check(fcntl(source, F_DUPFD_CLOEXEC, first_free),
                              "cannot pass a descriptor to a child process"));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), target);
  }
  for (int fd = 3; fd < first_free; ++fd) {
    if (!options.descriptors.contains(fd)) posix_spawn_file_actions_addclose(&actions, fd);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, first_free);
  if (!options.directory.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());
  }

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (options.new_session ? POSIX_SPAWN_SETSID : 0)));

  const std::vector<std::string> environment = EnvironmentWith(options.variables);
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, arguments.at(0).c_str(), &actions, &attributes,
                                 Pointers(arguments).data(), Pointers(environment).data());
  if (error != 0) throw SystemError(error, "cannot run " + arguments[0]);
  return Process(pid);
}

void Process::Signal(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

int Process::Wait() {
  const pid_t pid = Release();
  if (pid < 0) Fail("there is no process to wait for");
  int status = 0;
  Check(TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)), "cannot wait for process {}", pid);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

CommandResult RunCommand(const std::vector<std::string>& arguments, SpawnOptions options,
                         std::string_view input) {
  const Fd in = MemoryFile();
  const Fd out = MemoryFile();
  const Fd err = MemoryFile();
  WriteAll(in.get(), input, "a command's input");
  options.descriptors.insert({{0, Rewound(in)}, {1, out.get()}, {2, err.get()}});
  // Several processes may write at once, and only appending keeps them from overwriting each other.
  fcntl(out.get(), F_SETFL, O_APPEND);
  fcntl(err.get(), F_SETFL, O_APPEND);
  const int status = Process::Spawn(arguments, options).Wait();
  return {status, ReadToEnd(Rewound(out), arguments[0]), ReadToEnd(Rewound(err), arguments[0])};
}

Fd OpenPidFd(pid_t pid) {
  return Fd(
      static_cast<int>(Check(syscall(SYS_pidfd_open, pid, 0), "cannot watch process {}", pid)));
}

uint64_t PidNamespaceOf(const std::string& process) {
  struct stat status{};
  return stat(fmt::format("/proc/{}/ns/pid", process).c_str(), &status) == 0 ? status.st_ino : 0;
}

bool MayWaitForLayer(const Path& thread) {
  bool may_wait = true;
  BestEffort([&] {
    // The innermost call comes first. No layer is on ext4, but a write to ext4 may fault on one.
    const std::string stack = ReadFile(thread / "stack");
    may_wait = std::min(stack.find("_read"), stack.find("fault")) < stack.find("ext4_");
  });
  return may_wait;
}

uint64_t CountSleeps(const std::string& status) {
  constexpr std::string_view kSleeps = "\nvoluntary_ctxt_switches:";
  return std::stoull(status.substr(status.rfind(kSleeps) + kSleeps.size()));
}

Path OwnProgramPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::optional<Path> FindOnPath(const std::string& program) {
  const char* variable = std::getenv("PATH");
  for (const std::string_view directory : Split(variable != nullptr ? variable : "", ':')) {
    Path candidate = Path(directory) / program;
    if (!directory.empty() && access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  const Path bundled = OwnProgramPath().parent_path().parent_path() / "libexec/dsec" / program;
  return access(bundled.c_str(), X_OK) == 0 ? std::optional(bundled) : std::nullopt;
}

unsigned CoreCount() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace dsec

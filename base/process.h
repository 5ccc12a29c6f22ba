// Child processes. Commands are argument vectors, and never pass through a shell.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

struct SpawnOptions {
  // For each descriptor number in the child, ours that it gets. 0, 1 and 2 default to ours, and
  // all others are closed.
  std::map<int, int> descriptors;
  // Added to our environment.
  std::map<std::string, std::string> variables;
  Path directory;
  bool new_session = false;
};

// Owns a child: destroying it kills and reaps one that has not been waited for.
class Process {
 public:
  Process() = default;
  explicit Process(pid_t pid) : pid_(pid) {}
  Process(Process&& other) noexcept : pid_(other.Release()) {}
  Process& operator=(Process&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~Process();

  // Looks `arguments[0]` up on PATH.
  static Process Spawn(const std::vector<std::string>& arguments, const SpawnOptions& options = {});

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // The exit status, or 128 plus the signal that ended it, as a shell reports it.
  int Wait();
  // Lets the child live on.
  pid_t Release() { return std::exchange(pid_, -1); }

 private:
  pid_t pid_ = -1;
};

// A program of ours that finds this variable set exits, when it fails, with kFirstStatusByKind plus
// its error's ErrorKind.
constexpr const char* kStatusByKindVariable = "DSEC_STATUS_BY_KIND";
constexpr int kFirstStatusByKind = 64;

struct CommandResult {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a command to its end with `input` as its standard input, and keeps what it prints.
CommandResult RunCommand(const std::vector<std::string>& arguments, SpawnOptions options = {},
                         std::string_view input = {});

// A descriptor that becomes readable when the process ends.
Fd OpenPidFd(pid_t pid);

// The inode of the pid namespace of /proc/`process`, or 0 if that cannot be seen.
uint64_t PidNamespaceOf(const std::string& process);

// Whether `thread`, a directory under /proc, is asleep in a read or a page fault that a layer might
// serve. Its state alone does not tell that from a write, a sync or a vfork, so this reads its
// kernel stack. If the kernel does not show that, the answer is yes.
bool MayWaitForLayer(const Path& thread);
// How often a thread has gone to sleep, according to the text of its `status` file.
uint64_t CountSleeps(const std::string& status);

Path OwnProgramPath();
// Looks last among the programs that the self-contained folder brings along.
std::optional<Path> FindOnPath(const std::string& program);

// The cores that this process may run on.
unsigned CoreCount();

}  // namespace dsec

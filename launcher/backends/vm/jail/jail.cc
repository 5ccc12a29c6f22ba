#include "launcher/backends/vm/jail/jail.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/units.h"
#include "launcher/agent/execute.h"
#include "launcher/backends/vm/qemu/paths.h"

namespace dsec::qemu {
namespace {

// QEMU 7.2 opens a memory file for writing even to map it privately, and punches holes in the file
// when the guest frees pages. That would corrupt every later VM, so the template is on a read-only
// mount. To let QEMU work with that mount, the template is opened here as descriptor 0, and a
// seccomp filter makes two calls return 0 without running: openat() with no flag but O_RDWR, which
// QEMU uses for nothing else, and fallocate() on descriptor 0.
void StandInForTemplate(const Path& ram) {
  Check(dup2(Open(ram, O_RDONLY).get(), 0), "cannot open the template");
  const auto load = [](size_t offset) -> sock_filter {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<uint32_t>(offset));
  };
  sock_filter steps[] = {
      load(offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 2),
      load(offsetof(seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, O_RDWR, 3, 4),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 3),
      load(offsetof(seccomp_data, args[0])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(steps), steps};
  Check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program),
        "cannot install the seccomp filter that protects the template");
}

}  // namespace

void RunJailed(const std::vector<std::string>& arguments) {
  const rlim_t max_bytes = ParseCount(arguments.at(0), 0, INT64_MAX);
  const rlimit file_size{max_bytes, max_bytes};
  Check(setrlimit(RLIMIT_FSIZE, &file_size), "cannot limit the disk");
  std::signal(SIGXFSZ, SIG_IGN);  // The guest gets a write error instead.

  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct none[2] = {};
  Check(syscall(SYS_capset, &header, none), "cannot drop capabilities");
  Check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "cannot drop capabilities");

  Check(dup2(STDIN_FILENO, kConsoleInput), "cannot connect the console");
  if (!arguments.at(1).empty()) StandInForTemplate(arguments[1]);
  Execute({{arguments.begin() + 2, arguments.end()}});
}

}  // namespace dsec::qemu

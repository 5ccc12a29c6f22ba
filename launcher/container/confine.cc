#include "launcher/container/confine.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace dsec {
namespace {

// Docker's default set. They count only inside the container's user namespace.
constexpr int kCapabilities[] = {
    CAP_AUDIT_WRITE, CAP_CHOWN,   CAP_DAC_OVERRIDE,     CAP_FOWNER,     CAP_FSETID,
    CAP_KILL,        CAP_MKNOD,   CAP_NET_BIND_SERVICE, CAP_NET_RAW,    CAP_SETFCAP,
    CAP_SETGID,      CAP_SETPCAP, CAP_SETUID,           CAP_SYS_CHROOT,
};

// The build generates this from seccomp_rules.cc, because compiling the filter takes longer than
// starting a container.
constexpr sock_filter kFilter[] = {
#include "seccomp_filter.inc"
};

}  // namespace

void FilterSystemCalls() {
  // This needs CAP_SYS_ADMIN. The alternative, no_new_privs, would break su and sudo.
  const sock_fprog program{std::size(kFilter), const_cast<sock_filter*>(kFilter)};
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0) {
    Fail("{}; use a kernel with CONFIG_SECCOMP_FILTER",
         SystemError(errno, "cannot filter the sandbox's system calls").what());
  }
}

void DropCapabilities() {
  uint32_t kept = 0;
  for (const int capability : kCapabilities) kept |= 1U << capability;
  for (int capability = 0;; ++capability) {
    if (capability < 32 && (kept & (1U << capability)) != 0) continue;
    if (prctl(PR_CAPBSET_DROP, capability) == 0) continue;
    if (errno == EINVAL) break;  // This kernel has no more capabilities.
    FailErrno("cannot drop capabilities");
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct sets[2] = {{.effective = kept, .permitted = kept}};
  Check(syscall(SYS_capset, &header, sets), "cannot drop capabilities");
}

}  // namespace dsec

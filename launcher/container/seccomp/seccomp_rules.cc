// A build tool that compiles the containers' seccomp filter, and writes it as C initialisers to the
// file named by its argument.

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

constexpr const char* kDenied[] = {
    // Mounting, and leaving the sandbox's namespaces.
    "mount",
    "umount",
    "umount2",
    "pivot_root",
    "fsopen",
    "fsconfig",
    "fsmount",
    "fspick",
    "move_mount",
    "open_tree",
    "mount_setattr",
    "setns",
    "open_by_handle_at",
    // Administering the kernel and the machine.
    "init_module",
    "finit_module",
    "delete_module",
    "kexec_load",
    "kexec_file_load",
    "reboot",
    "swapon",
    "swapoff",
    "acct",
    "syslog",
    "quotactl",
    "quotactl_fd",
    "iopl",
    "ioperm",
    "lookup_dcookie",
    "uselib",
    "vm86",
    "vm86old",
    // The most common entry points of kernel exploits.
    "bpf",
    "perf_event_open",
    "userfaultfd",
};

// These fail with ENOSYS, so that programs fall back as they would on a kernel without them. The
// keyring calls are here because all processes with the same user id share their keys.
constexpr const char* kAbsent[] = {"io_uring_setup", "io_uring_enter", "io_uring_register",
                                   "add_key",        "request_key",    "keyctl"};

// Matched by type and number only, because the size in an ioctl's code depends on the architecture.
constexpr unsigned kDeniedIoctls[] = {
    _IO('X', 109),  // XFS_IOC_SWAPEXT
    _IO('X', 129),  // XFS_IOC_EXCHANGE_RANGE
    _IO('X', 130),  // XFS_IOC_START_COMMIT
    _IO('X', 131),  // XFS_IOC_COMMIT_RANGE
    _IO('f', 15),   // EXT4_IOC_MOVE_EXT
    _IO('f', 17),   // EXT4_IOC_SWAP_BOOT
    _IO(0xf5, 9),   // F2FS_IOC_MOVE_RANGE
    _IO(0x94, 54),  // FIDEDUPERANGE
    TIOCSTI,       TIOCLINUX,
};

// AF_VSOCK ignores network namespaces.
constexpr unsigned kDeniedFamilies[] = {AF_VSOCK, AF_ALG};

std::string Compile() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  const auto require = [](int result, std::string_view what) {
    if (result < 0) throw SystemError(-result, fmt::format("cannot filter {}", what));
  };
  if (seccomp_arch_native() == SCMP_ARCH_X86_64)
    require(seccomp_arch_add(filter.get(), SCMP_ARCH_X86), "x86");
  if (seccomp_arch_native() == SCMP_ARCH_AARCH64)
    require(seccomp_arch_add(filter.get(), SCMP_ARCH_ARM), "arm");
  require(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "x32");
  // Compile the rules as a binary tree. Whenever a container starts, the kernel evaluates the
  // filter once for every system call number.
  require(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2), "by a tree");
  const auto deny = [&](const char* name, int error, std::vector<scmp_arg_cmp> when = {}) {
    require(seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error),
                                   seccomp_syscall_resolve_name(name),
                                   static_cast<unsigned>(when.size()), when.data()),
            name);
  };
  for (const char* name : kDenied) deny(name, EPERM);
  for (const char* name : kAbsent) deny(name, ENOSYS);
  // The kernel ignores an argument's upper half, so the filter must too.
  for (const unsigned code : kDeniedIoctls)
    deny("ioctl", EPERM, {{1, SCMP_CMP_MASKED_EQ, 0xFFFF, code}});
  for (const unsigned family : kDeniedFamilies) {
    deny("socket", EAFNOSUPPORT, {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, family}});
  }
  // Forbid changing the limits of pid 1. Unlike the other ways to interfere with it, this one needs
  // only the same user id.
  deny("prlimit64", EPERM, {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, 1}, {2, SCMP_CMP_NE, 0}});

  const Fd file(Check(memfd_create("filter", 0), "cannot make a memory file"));
  require(seccomp_export_bpf(filter.get(), file.get()), "anything");
  const std::string program = ReadFile(PathOfFd(file.get()));
  std::string text;
  for (size_t at = 0; at < program.size(); at += sizeof(sock_filter)) {
    const auto step = Load<sock_filter>(&program[at]);
    text += fmt::format("{{{}, {}, {}, {}U}},\n", step.code, step.jt, step.jf, step.k);
  }
  return text;
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  try {
    if (argc != 2) dsec::Fail("name the file to write");
    dsec::WriteFile(argv[1], dsec::Compile());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

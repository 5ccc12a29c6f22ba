#include "launcher/backends/vm/guest/boot.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/mount.h"
#include "base/units.h"
#include "launcher/agent/ulimits.h"

namespace dsec::guest {
namespace {

// How often to look for a device. The guest waits for ever, since the node enforces the timeout.
constexpr Duration kDevicePollInterval{5};
constexpr int64_t kNanosecondsInSecond = 1'000'000'000;

// The files are unlinked, so their memory is freed when the result is destroyed.
std::vector<Driver> TakeDrivers(const Path& folder) {
  std::vector<Driver> drivers;
  if (!exists(folder)) return drivers;
  for (const std::string& name : ListDirectory(folder))
    drivers.push_back({name, Open(folder / name, O_RDONLY)});
  RemoveTree(folder);
  return drivers;
}

void MountNew(const char* type, const Path& target) {
  MakeDirectories(target, 0755);
  Mount(type, target, type).Release();
}

// Moves a new root over the initramfs, because pivot_root() refuses to move an initramfs.
void LeaveInitramfs() {
  MountNew("tmpfs", "/next");
  if (chdir("/next") != 0 || mount(".", "/", nullptr, MS_MOVE, nullptr) != 0 || chroot(".") != 0) {
    FailErrno("cannot leave the initramfs");
  }
}

}  // namespace

void LoadDrivers(const std::vector<Driver>& drivers) {
  for (const auto& [name, file] : drivers) {
    // ENODEV means that the module is for another kind of processor.
    if (syscall(SYS_finit_module, file.get(), "", 0) != 0 && errno != ENODEV && errno != EEXIST)
      FailErrno("cannot load {}", name);
  }
}

BootLeftovers SetUpMachine() {
  LoadDrivers(TakeDrivers("/modules"));
  std::vector<Driver> engine_drivers = TakeDrivers("/engine");
  LeaveInitramfs();
  MountNew("devtmpfs", "/dev");
  MountNew("proc", "/proc");
  MountNew("sysfs", "/sys");
  MountNew("cgroup2", "/sys/fs/cgroup");
  // As in a container, limit the memory that is used and not the memory that is requested.
  WriteFile("/proc/sys/vm/overcommit_memory", "1");
  WidenOwnUlimits();
  Fd first = Open("/proc/self/ns/mnt", O_RDONLY);
  EnterPrivateMountNamespace();
  return {std::move(first), std::move(engine_drivers)};
}

Fd OpenPort() {
  for (;; std::this_thread::sleep_for(kDevicePollInterval)) {
    for (const std::string& name : ListDirectory("/dev")) {
      Fd port(name.starts_with("vport") ? open(("/dev/" + name).c_str(), O_RDWR | O_CLOEXEC) : -1);
      if (port) return port;
    }
  }
}

Path FindDisk(const std::string& pci_address) {
  for (;; std::this_thread::sleep_for(kDevicePollInterval)) {
    for (const std::string& name : ListDirectory("/sys/block")) {
      Path device = Path("/dev") / name;
      const std::string place = read_symlink(Path("/sys/block") / name);
      if (place.find(pci_address + "/") != std::string::npos && exists(device)) return device;
    }
  }
}

void SetClock(int64_t unix_nanoseconds) {
  const timespec now{unix_nanoseconds / kNanosecondsInSecond,
                     unix_nanoseconds % kNanosecondsInSecond};
  Check(clock_settime(CLOCK_REALTIME, &now), "cannot set the clock");
}

void Reseed(const std::string& seed) {
  const int counts[] = {static_cast<int>(seed.size() * 8), static_cast<int>(seed.size())};
  std::string entropy(sizeof counts, '\0');  // Laid out as a struct rand_pool_info.
  std::memcpy(entropy.data(), counts, sizeof counts);
  entropy += seed;
  const Fd random = Open("/dev/urandom", O_WRONLY);
  Check(ioctl(random.get(), RNDADDENTROPY, entropy.data()), "cannot add a seed");
  Check(ioctl(random.get(), RNDRESEEDCRNG), "cannot reseed");
}

}  // namespace dsec::guest

// The system setup that a guest's pid 1 does: drivers, mounts, devices, the clock and entropy.
#pragma once

#include <string>

#include <vector>
#include "base/fd.h"

namespace dsec::guest {

struct Driver {
  std::string name;
  Fd file;
};

struct BootLeftovers {
  Fd first_mounts;  // The initial mount namespace, in which the kernel runs its helper programs.
  std::vector<Driver> engine_drivers;  // Not loaded yet. Only a container engine needs them.
};

// Loads the drivers, switches from the initramfs to an empty root with /dev, /proc and /sys, and
// enters a new mount namespace.
BootLeftovers SetUpMachine();
void LoadDrivers(const std::vector<Driver>& drivers);

// These two wait until the device appears.
Fd OpenPort();
Path FindDisk(const std::string& pci_address);

void SetClock(int64_t unix_nanoseconds);
// Mixes `seed` into the kernel's random generator, with immediate effect on /dev/urandom.
void Reseed(const std::string& seed);

}  // namespace dsec::guest

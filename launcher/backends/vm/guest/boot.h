// What a guest's pid 1 does for the machine as a whole.
#pragma once

#include <string>

#include "base/fd.h"

namespace dsec::guest {

// Loads the drivers, and leaves the initramfs for an empty root with /dev, /proc and /sys, in a
// mount namespace of its own. Returns the first namespace, which the kernel's helpers are in.
Fd SetUpMachine();

// These wait until there is one.
Fd OpenPort();
Path FindDisk(const std::string& pci_address);

void SetClock(int64_t unix_nanoseconds);
// What /dev/urandom gives depends on `seed` from now on.
void Reseed(const std::string& seed);

}  // namespace dsec::guest

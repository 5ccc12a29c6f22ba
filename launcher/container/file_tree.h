// Builds the files that a container sees: the environment, plus /proc, /sys, /dev and the network's
// files in /etc.
//
// No link in the environment can lead to the host. We touch the environment only after it has
// become the root directory, the host's tree is detached, and the process is the container's root
// user.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/container/system_settings.h"

namespace dsec {

// Step 1: prepares a staging area. Call it as the host's root user, in a private mount namespace.
void StageFileTree(uid_t root_uid);
// Step 2: adds cgroups to the staging area. `mounts` are detached mounts of a CgroupView's
// directories.
void StageCgroups(const std::map<std::string, Fd>& mounts);
// Step 3: the caller mounts the environment at this path.
Path StagedRoot();

// Step 4: moves to a new mount namespace, enters the environment, and hides the kernel's sensitive
// files. Call it as the container's root user, from the staging area's mount namespace.
void EnterFileTree(const SystemSettings& settings);

// The part of EnterFileTree() that adds no confinement: it makes `tree` the root and sets the
// hostname. `stage` must hold the mounts dev, proc and sys, and have room for the network's files.
void EnterTree(const Path& tree, const Path& stage, const SystemSettings& settings);

// Returns the paths in the writable layer `upper` that exist only as mount points for these steps.
std::vector<std::string> MountPointsIn(const Path& upper);

}  // namespace dsec

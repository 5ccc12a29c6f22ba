// The files that a container sees: the image, with /proc, /sys, /dev and the network's files on it.
//
// No link in the image can lead anywhere on the host, because the image is not touched until it is
// the root, the host's tree is gone, and the process is the container's root.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/fd.h"
#include "launcher/container/system_settings.h"

namespace dsec {

// The part that needs the host's root. Call it in a private mount namespace.
void StageFileTree(uid_t root_uid);
// Detached mounts of the directories of a CgroupView.
void StageCgroups(const std::map<std::string, Fd>& mounts);
// Where the image must then be mounted.
Path StagedRoot();

// The rest, for the container's root in that same mount namespace. It leaves for one of its own.
void EnterFileTree(const SystemSettings& settings);

// The part of that which confines nothing. `stage` has the mounts dev, proc and sys, and room for
// the network's files. It also sets the hostname.
void EnterTree(const Path& tree, const Path& stage, const SystemSettings& settings);

// The paths in `upper`, a container's writable layer, that exist only because of the above.
std::vector<std::string> MountPointsIn(const Path& upper);

}  // namespace dsec

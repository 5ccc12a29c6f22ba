// The files that a container sees: the image, with /proc, /sys, /dev and the network's files on it.
//
// No link in the image can lead anywhere on the host, because the image is not touched until it is
// the root, the host's tree is gone, and the process is the container's root.
#pragma once

#include <functional>
#include <string>

#include "base/fd.h"

namespace dsec {

// The part that needs the host's root. Call it in a private mount namespace.
void StageFileTree(const std::function<void(const Path&)>& attach_root);

// The rest, for the container's root in that same mount namespace. It leaves for one of its own.
void EnterFileTree(const std::string& hostname);

}  // namespace dsec

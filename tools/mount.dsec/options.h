// Parses the -o options of mount.dsec, which come from a user or from mount(8).
#pragma once

#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "tools/common/settings.h"

namespace dsec {

struct ParsedOptions {
  MountOptions mount;
  SettingFlags settings;
  bool remount = false;
};

// With `sloppy`, unknown options are ignored.
ParsedOptions ParseMountOptions(const std::vector<std::string>& lists, SettingFlags settings,
                                bool sloppy);

}  // namespace dsec

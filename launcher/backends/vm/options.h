// A node's settings for VMs. docs/vms.md describes them.
#pragma once

#include <string>

#include "base/units.h"

namespace dsec {

struct VmOptions {
  std::string accelerator = "auto";
  bool templates = true;
  bool dax = true;
  bool reclaims = true;
  bool merges_pages = false;
  Duration boot_timeout{};
};

}  // namespace dsec

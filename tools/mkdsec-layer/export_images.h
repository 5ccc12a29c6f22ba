// The part of `mkdsec-layer export` that writes container images.
#pragma once

#include "tools/common/settings.h"

namespace dsec {

struct ImageExportFlags {
  std::optional<std::string> list;
  std::optional<std::string> jobs;
  bool plain_http = false;
  bool json = false;
};

void ExportImage(const std::string& environment, const std::string& destination,
                 const ImageExportFlags& flags, const Settings& settings);
void ExportListedImages(const ImageExportFlags& flags, const Settings& settings);

}  // namespace dsec

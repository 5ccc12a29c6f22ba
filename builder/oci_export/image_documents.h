// Writes the configuration and the manifest of an exported image.
#pragma once

#include "layerstore/core/environment.h"
#include "layerstore/format/image_records.h"

namespace dsec {

// Keeps the configuration of the image that the environment came from, under its present defaults.
std::string MakeImageConfig(const Environment& environment,
                            const std::vector<ExportRecord>& layers);

std::string MakeImageManifest(const std::string& config, const std::vector<ExportRecord>& layers);

}  // namespace dsec

// Reads images that are saved as files: OCI layouts, and the output of `docker save`.
#pragma once

#include "builder/oci/image_files.h"

namespace dsec {

struct NamedImage {
  Image image;
  // The name recorded in the files, if any. It is a reference or a bare tag.
  std::string reference;
};

// `choice` names one of the images, and may be empty if there is only one.
NamedImage ReadLayout(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                      const std::optional<Platform>& platform, const Tick& tick);
NamedImage ReadDockerArchive(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                             const std::optional<Platform>& platform, const Tick& tick);

}  // namespace dsec

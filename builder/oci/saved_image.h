// Images in files: OCI layouts, and what `docker save` writes.
#pragma once

#include "builder/oci/image_files.h"

namespace dsec {

struct NamedImage {
  Image image;
  std::string reference;  // The name that its files give it, if any: a reference or a bare tag.
};

// `choice` names one of the images, and may be empty if there is only one.
NamedImage ReadLayout(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                      const std::optional<Platform>& platform, const Tick& tick);
NamedImage ReadDockerArchive(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                             const std::optional<Platform>& platform, const Tick& tick);

}  // namespace dsec

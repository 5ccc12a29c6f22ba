// Parses the SOURCE argument of `mkdsec-layer import`, and opens the image that it names.
#pragma once

#include "builder/oci/registry.h"
#include "builder/oci/saved_image.h"
#include "layerstore/core/names.h"

namespace dsec {

class ImageSource {
 public:
  enum class Transport { kRegistry, kDaemon, kDockerArchive, kLayout, kLayoutArchive, kDockerfile };

  // docker://REF, docker-daemon:REF, docker-archive:FILE[:REF], oci:DIR[:TAG],
  // oci-archive:FILE[:TAG] or dockerfile:DIR[:FILE]. Anything else is a usage error.
  static ImageSource Parse(std::string_view text);

  // Reads the image's manifest and configuration, but none of its layers. A Dockerfile has
  // to be built instead.
  NamedImage Open(const Registries& registries, const std::optional<Platform>& platform,
                  const Tick& tick) const;

  // Whether DefaultName() needs the name that Open() finds.
  bool IsNamedByFiles() const { return choice_.empty() && transport_ != Transport::kDockerfile; }
  // Returns env/REPOSITORY:TAG. If a saved image names no repository, its file name is used.
  LayerRef DefaultName(const std::string& found = "") const;

  Transport transport() const { return transport_; }
  const Path& path() const { return path_; }
  const std::string& choice() const { return choice_; }

 private:
  Transport transport_ = Transport::kRegistry;
  Path path_;
  std::string choice_;  // REF, TAG or a Dockerfile's FILE.
};

// Parses the name for an imported image. Anything but env/NAME[:VERSION] is a usage error.
LayerRef ParseImportName(std::string_view text);

}  // namespace dsec

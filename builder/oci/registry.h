// Reads images from registries and their mirrors.
#pragma once

#include "builder/oci/blobs.h"
#include "builder/oci/image_sink.h"
#include "builder/oci/reference.h"

namespace dsec {

class RegistryConnections;
struct RegistryAddress;

// Returns the manifest with that digest, if an earlier import kept it.
using KnownManifests = std::function<std::optional<std::string>(const Digest&)>;

// Safe for concurrent use. The images that it opens may outlive it.
class Registries {
 public:
  // Each mirror is [http[s]://]HOST[:PORT][/PREFIX]. Anything else is a usage error.
  Registries(bool plain_http, const std::vector<std::string>& mirrors,
             KnownManifests known = nullptr);
  ~Registries();

  Image Open(const ImageReference& reference, const std::optional<Platform>& platform,
             const Tick& tick) const;

  // The sink's Name() takes a tag. Mirrors play no part.
  std::unique_ptr<ImageSink> OpenForPush(const ImageReference& reference) const;

 private:
  RegistryAddress AddressOf(const ImageReference& reference) const;

  const bool plain_http_;
  const KnownManifests known_;
  const std::shared_ptr<RegistryConnections> connections_;
  std::vector<RegistryAddress> mirrors_;  // Each `repository` holds the mirror's prefix.
};

}  // namespace dsec

// The interface to a place to which container images are written.
#pragma once

#include "builder/oci/blobs.h"
#include "builder/oci/reference.h"

namespace dsec {

constexpr const char* kManifestMediaType = "application/vnd.oci.image.manifest.v1+json";

// Call Has() or Add() for every blob of an image, and then Name(). Safe for concurrent use.
class ImageSink {
 public:
  virtual ~ImageSink() = default;

  // Returns whether the blob is there, or could be linked from one of `repositories`.
  virtual bool Has(const Digest& blob, const std::vector<std::string>& repositories,
                   const Tick& tick) = 0;
  virtual void Add(const Digest& blob, std::string_view bytes, const Tick& tick) = 0;
  // Makes the image visible as `name`, all at once.
  virtual void Name(const std::string& manifest, const std::string& name, const Tick& tick) = 0;

  // HOST/REPOSITORY for a registry, and otherwise empty.
  virtual std::string repository() const { return ""; }
  // Call this once, after the last image.
  virtual void Finish() {}
};

}  // namespace dsec

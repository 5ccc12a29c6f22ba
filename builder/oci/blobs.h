// Reads an image from content-addressed manifests and blobs, and verifies every digest.
#pragma once

#include <memory>

#include "builder/oci/documents.h"
#include "builder/oci/image.h"

namespace dsec {

// Called while waiting. It may throw to stop the wait.
using Tick = std::function<void()>;

// A source of blobs: a registry's repository, or an OCI layout. The caller verifies the bytes.
class BlobSource {
 public:
  virtual ~BlobSource() = default;
  virtual ByteStream OpenBlob(const Descriptor& blob, Tick tick) = 0;
  virtual ByteStream OpenManifest(const Descriptor& manifest, Tick tick) {
    return OpenBlob(manifest, std::move(tick));
  }
};

// Passes `input` through. If its size or digest differs from `expected`, the stream throws kDamaged
// before it returns the last piece.
ByteStream Verified(ByteStream input, const Descriptor& expected, std::string what);

// Reads a whole stream. Throws if it is larger than kMaxDocumentSize.
std::string ReadWhole(const ByteStream& input, const std::string& what);

// `platform` is the platform that the user asked for, if any. Without one, this machine's platform
// is chosen from an index, and a single image is accepted for any architecture.
Image ReadImage(const std::shared_ptr<BlobSource>& source, const ImageManifest& top,
                const std::optional<Platform>& platform, const Tick& tick);
Image ReadImage(const std::shared_ptr<BlobSource>& source, const Descriptor& top,
                const std::optional<Platform>& platform, const Tick& tick);

// Returns an image with `layer_count` layers. The caller must set each layer's `open`.
Image ImageOf(const ImageConfig& config, size_t layer_count,
              const std::optional<Platform>& platform);

// Formats the first few distinct `choices` for an error message.
std::string ListChoices(std::vector<std::string> choices);

}  // namespace dsec

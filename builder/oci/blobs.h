// From documents and blobs that are found by digest to an Image, with every digest checked.
#pragma once

#include <memory>

#include "builder/oci/documents.h"
#include "builder/oci/image.h"

namespace dsec {

// Called while waiting. It may throw to stop the wait.
using Tick = std::function<void()>;

// A registry's repository, or a layout. The caller checks what it hands out.
class BlobSource {
 public:
  virtual ~BlobSource() = default;
  virtual ByteStream OpenBlob(const Descriptor& blob, Tick tick) = 0;
  virtual ByteStream OpenManifest(const Descriptor& manifest, Tick tick) {
    return OpenBlob(manifest, std::move(tick));
  }
};

// Throws kDamaged instead of giving the last piece, unless the bytes are those of `expected`.
ByteStream Verified(ByteStream input, const Descriptor& expected, std::string what);

// All of a stream, up to kMaxDocumentSize.
std::string ReadWhole(const ByteStream& input, const std::string& what);

// `platform` is the one that the user asked for, if any. An index otherwise gives this machine's,
// and a lone image is taken whatever it is for.
Image ReadImage(const std::shared_ptr<BlobSource>& source, const ImageManifest& top,
                const std::optional<Platform>& platform, const Tick& tick);
Image ReadImage(const std::shared_ptr<BlobSource>& source, const Descriptor& top,
                const std::optional<Platform>& platform, const Tick& tick);

// An image of `layer_count` layers, whose `open` is left to the caller.
Image ImageOf(const ImageConfig& config, size_t layer_count,
              const std::optional<Platform>& platform);

// The first few of `choices`, each once, for a message.
std::string ListChoices(std::vector<std::string> choices);

}  // namespace dsec

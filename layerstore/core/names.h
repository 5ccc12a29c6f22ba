// The names of layers and environments. A name is validated once, when it is parsed.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layerstore/core/digest.h"

namespace dsec {

// A single message between processes carries one mount for each layer, which limits their number.
// OCI images have at most 127.
constexpr size_t kMaxLayers = 250;

enum class Kind { kBase, kWorkspace, kToolkit, kSnapshot, kEnvironment };

// KIND/NAME:VERSION, KIND/NAME[:VERSION]@sha256:…, or a bare sha256:….
class LayerRef {
 public:
  // Both parsers throw a usage error that says what is wrong.
  static LayerRef Parse(std::string_view text);
  // Parses a name to publish under, which cannot include a digest.
  static LayerRef ParseTag(std::string_view text);

  // Only for decoding stored objects.
  LayerRef() = default;
  explicit LayerRef(const Digest& digest) : digest_(digest) {}

  // The kind and the family are empty for a bare digest.
  std::optional<Kind> kind() const { return kind_; }
  const std::string& family() const { return family_; }  // "KIND/NAME"

  // Empty if there is only a digest.
  const std::string& version() const { return version_; }
  const std::optional<Digest>& digest() const { return digest_; }

  // Whether the name can be pointed at other content without --force.
  bool Moves() const { return !digest_ && version_ == "latest"; }
  LayerRef PinnedTo(const Digest& digest) const;

  // The full form, which Parse() accepts.
  std::string ToString() const;
  // The short form for messages. It omits the digest if there is a version.
  std::string Label() const;

  bool operator==(const LayerRef&) const = default;

 private:
  std::optional<Kind> kind_;
  std::string family_;
  std::string version_;
  std::optional<Digest> digest_;
};

// Parses an ENV argument, which is a comma-separated list of references, bottom first.
std::vector<LayerRef> ParseEnvironment(std::string_view text);

}  // namespace dsec

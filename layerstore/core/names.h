// The names of layers and environments, validated once.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "layerstore/core/digest.h"

namespace dsec {

// One message carries a mount for each layer. OCI images have at most 127.
constexpr size_t kMaxLayers = 250;

enum class Kind { kBase, kWorkspace, kToolkit, kSnapshot, kEnvironment };

// KIND/NAME:VERSION, KIND/NAME[:VERSION]@sha256:…, or a bare sha256:….
class LayerRef {
 public:
  // Both throw a usage error that says what is wrong.
  static LayerRef Parse(std::string_view text);
  // For a name to publish under, which cannot have a digest.
  static LayerRef ParseTag(std::string_view text);

  // Only for a stored object's decoder, which fills it in.
  LayerRef() = default;
  explicit LayerRef(const Digest& digest) : digest_(digest) {}

  // Both are empty for a bare digest.
  std::optional<Kind> kind() const { return kind_; }
  const std::string& family() const { return family_; }  // "KIND/NAME"

  // Empty if there is only a digest.
  const std::string& version() const { return version_; }
  const std::optional<Digest>& digest() const { return digest_; }

  // Whether it may come to mean something else without --force.
  bool Moves() const { return !digest_ && version_ == "latest"; }
  LayerRef PinnedTo(const Digest& digest) const;

  // What Parse() reads back.
  std::string ToString() const;
  // For messages: without the digest, if there is a version.
  std::string Label() const;

  bool operator==(const LayerRef&) const = default;

 private:
  std::optional<Kind> kind_;
  std::string family_;
  std::string version_;
  std::optional<Digest> digest_;
};

// An ENV: references with commas between them, bottom first.
std::vector<LayerRef> ParseEnvironment(std::string_view text);

}  // namespace dsec

#include "layerstore/format/keys.h"

#include "base/error.h"
#include "base/text.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/sha256.h"

namespace dsec::keys {
namespace {

constexpr std::string_view kVersions = "/_v/";

// 256 subdirectories keep each one small on a filesystem, and spread the load on S3.
std::string Spread(std::string_view folder, const std::string& hex) {
  return fmt::format("{}{}/{}", folder, hex.substr(0, 2), hex);
}

}  // namespace

std::string Ref(const LayerRef& tag) {
  return fmt::format("{}{}{}{}", kRefs, tag.family(), kVersions, tag.version());
}

std::optional<LayerRef> TagOfRef(std::string_view key) {
  const size_t split = key.find(kVersions);
  if (!key.starts_with(kRefs) || split == std::string_view::npos) return std::nullopt;
  std::optional<LayerRef> tag;
  BestEffort([&] {
    tag = LayerRef::ParseTag(fmt::format("{}:{}", key.substr(0, split).substr(std::strlen(kRefs)),
                                         key.substr(split + kVersions.size())));
  });
  return tag;
}

std::string Newest(const LayerRef& name) { return kHints + name.family() + "/_newest"; }

std::string Manifest(const Digest& digest) { return Spread(kManifests, digest.Hex()); }
std::string Metadata(const Digest& layer) { return Spread(kLayers, layer.Hex()) + ".metadata"; }
std::string ChunkList(const Digest& layer) { return Spread(kLayers, layer.Hex()) + ".chunks"; }
std::string Locations(const Digest& layer) { return Spread(kLayers, layer.Hex()) + ".locations"; }
std::string Pack(const PackId& id) { return Spread(kPacks, id.Hex()); }

std::optional<Digest> OwnerOf(const std::string& key) {
  const auto bytes = FromHex(key.substr(key.rfind('/') + 1, 2 * Digest::kSize));
  if (!bytes || bytes->size() != Digest::kSize) return std::nullopt;
  const Digest digest(bytes->data());
  for (const auto key_of : {Manifest, Metadata, ChunkList, Locations}) {
    if (key_of(digest) == key) return digest;
  }
  return std::nullopt;
}

std::optional<PackId> PackOf(const std::string& key) {
  const auto id = PackId::FromHex(key.substr(key.rfind('/') + 1));
  return id && (key == Pack(*id) || key == ProfilePack(*id)) ? id : std::nullopt;
}

std::string VerdictOf(const std::string& list) {
  return kVerdicts + list.substr(std::strlen(kCondemned));
}
std::string ListOf(const std::string& verdict) {
  return kCondemned + verdict.substr(std::strlen(kVerdicts));
}

std::string Pin(const Digest& target, const std::string& pin) {
  return kPins + target.Hex() + (pin.empty() ? "" : "." + pin);
}

std::string Leaving(const Digest& digest) { return Spread(kLeaving, digest.Hex()); }
std::string Damage(const PackId& id) { return kDamage + id.Hex(); }

std::string IndexEntry(uint64_t number) {
  return fmt::format("{}{:09}/{:03}", kIndexEntries, number / 1000, number % 1000);
}
std::string IndexPart(const PackId& id) { return kIndexParts + id.Hex(); }

std::string Conversions(const Digest& diff_id) { return Spread(kImports, diff_id.Hex()); }

std::string Chain(const Digest& chain) { return Spread(kChains, chain.Hex()); }
std::string Stack(const std::vector<Digest>& layers) {
  return Spread(kStacks, Sha256(EncodeFields(layers)).Hex());
}
std::string Export(const Digest& variant) { return Spread(kExports, variant.Hex()); }
std::string Pull(const Digest& manifest) { return Spread(kPulls, manifest.Hex()); }
std::string Build(const Digest& fingerprint) { return Spread(kBuilds, fingerprint.Hex()); }

std::string Commits(const std::string& project) { return kCommits + Sha256(project).Hex() + "/"; }
std::string Commit(const std::string& project, const LayerRef& tag) {
  return Commits(project) + Sha256(tag.Label()).Hex();
}

std::string ProfileOfLayer(const Digest& layer) { return Spread(kLayerProfiles, layer.Hex()); }
std::string ProfileOfName(const LayerRef& name) {
  return kNameProfiles + name.family() + "/_profile";
}
std::string Lenders(std::string_view path, uint64_t size) {
  return Spread(kLenders, Sha256(fmt::format("{}:{}", size, path)).Hex());
}
std::string ProfileLock(std::string_view key) { return kProfileLocks + Sha256(key).Hex(); }
std::string ProfilePack(const PackId& id) { return Spread(kProfilePacks, id.Hex()); }

}  // namespace dsec::keys

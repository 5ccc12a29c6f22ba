#include "layerstore/keys.h"

#include "base/error.h"

namespace dsec::keys {
namespace {

constexpr std::string_view kVersions = "/_v/";

// 256 subdirectories keep each one small on a filesystem, and spread the load on S3.
std::string Spread(std::string_view folder, const std::string& hex) {
  return fmt::format("{}/{}/{}", folder, hex.substr(0, 2), hex);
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

std::string Newest(const LayerRef& name) { return "hints/" + name.family() + "/_newest"; }

std::string Manifest(const Digest& digest) { return Spread("manifests", digest.Hex()); }
std::string Metadata(const Digest& layer) { return Spread("layers", layer.Hex()) + ".metadata"; }
std::string ChunkList(const Digest& layer) { return Spread("layers", layer.Hex()) + ".chunks"; }
std::string Locations(const Digest& layer) { return Spread("layers", layer.Hex()) + ".locations"; }
std::string Pack(const PackId& id) { return Spread("packs", id.Hex()); }

std::string Conversions(const Digest& diff_id) { return Spread("imports", diff_id.Hex()); }

std::string ProfileOfLayer(const Digest& layer) { return Spread("profiles/layers", layer.Hex()); }
std::string ProfileOfName(const LayerRef& name) {
  return "profiles/names/" + name.family() + "/_profile";
}
std::string ProfilePack(const PackId& id) { return Spread("profiles/packs", id.Hex()); }

}  // namespace dsec::keys

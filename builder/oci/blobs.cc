#include "builder/oci/blobs.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// Real images need two or three. The limit exists because indexes can nest and branch without end.
constexpr int kMaxManifestsRead = 32;
constexpr size_t kMaxChoicesShown = 20;

ImageManifest ReadManifest(BlobSource& source, const Descriptor& manifest, const Tick& tick) {
  const std::string what = "manifest " + manifest.digest.ToString();
  return ImageManifest::Parse(
      ReadWhole(Verified(source.OpenManifest(manifest, tick), manifest, what), what), what);
}

ImageConfig ReadConfig(BlobSource& source, const Descriptor& config, const Tick& tick) {
  const std::string what = "configuration " + config.digest.ToString();
  return ImageConfig::Parse(ReadWhole(Verified(source.OpenBlob(config, tick), config, what), what),
                            what);
}

// Searches an index, and the indexes nested in it, for the manifest of one platform.
struct PlatformSearch {
  BlobSource& source;
  const Platform wanted;
  const Tick& tick;
  std::vector<std::string> others;
  int manifests_read = 0;

  std::optional<ImageManifest> In(std::vector<Descriptor> entries) {
    std::ranges::stable_partition(
        entries, [&](const Descriptor& entry) { return entry.platform == wanted; });
    for (const Descriptor& entry : entries) {
      if (entry.platform && !Accepts(*entry.platform)) continue;
      if (++manifests_read > kMaxManifestsRead) {
        Fail("the image's indexes lead to more than {} manifests; name one by digest",
             kMaxManifestsRead);
      }
      ImageManifest manifest = ReadManifest(source, entry, tick);
      if (!manifest.config) {
        if (auto found = In(std::move(manifest.entries))) return found;
      } else if (entry.platform || Accepts(ReadConfig(source, *manifest.config, tick).platform)) {
        return manifest;
      }
    }
    return std::nullopt;
  }

  bool Accepts(const Platform& platform) {
    if (platform.Fits(wanted)) return true;
    others.push_back(platform.ToString());
    return false;
  }
};

}  // namespace

ByteStream Verified(ByteStream input, const Descriptor& expected, std::string what) {
  return [input = std::move(input), digest = expected.digest, size = expected.size,
          what = std::move(what), hash = std::make_shared<Sha256Stream>(), seen = uint64_t{0},
          checked = false]() mutable {
    const std::string_view piece = input();
    seen += piece.size();
    if (seen > size || (piece.empty() && seen < size)) {
      Fail(ErrorKind::kDamaged, "{} is {} than its stated {} bytes; push or copy the image again",
           what, seen > size ? "longer" : "shorter", size);
    }
    if (checked) return piece;
    hash->Update(piece);
    if (seen == size) {
      if (hash->Finish() != digest) {
        Fail(ErrorKind::kDamaged, "{} does not match its digest; push or copy the image again",
             what);
      }
      checked = true;
    }
    return piece;
  };
}

std::string ReadWhole(const ByteStream& input, const std::string& what) {
  std::string bytes;
  for (std::string_view piece; !(piece = input()).empty();) {
    bytes += piece;
    if (bytes.size() > kMaxDocumentSize) {
      Fail("{} is larger than the limit of {}", what, FormatSize(kMaxDocumentSize));
    }
  }
  return bytes;
}

Image ReadImage(const std::shared_ptr<BlobSource>& source, const ImageManifest& top,
                const std::optional<Platform>& platform, const Tick& tick) {
  PlatformSearch search{*source, platform.value_or(Platform::OfHost()), tick};
  const std::optional<ImageManifest> manifest = top.config ? top : search.In(top.entries);
  if (!manifest) {
    if (search.others.empty()) Fail(ErrorKind::kNotFound, "the index lists no image");
    Fail(ErrorKind::kNotFound, "it has no image for {}; choose with --platform from: {}",
         search.wanted.ToString(), ListChoices(search.others));
  }
  Image image =
      ImageOf(ReadConfig(*source, *manifest->config, tick), manifest->layers.size(), platform);
  for (size_t i = 0; i < image.layers.size(); ++i) {
    image.layers[i].open = [source, blob = manifest->layers[i]](Tick layer_tick) {
      return Verified(source->OpenBlob(blob, std::move(layer_tick)), blob,
                      "blob " + blob.digest.ToString());
    };
  }
  return image;
}

Image ReadImage(const std::shared_ptr<BlobSource>& source, const Descriptor& top,
                const std::optional<Platform>& platform, const Tick& tick) {
  return ReadImage(source, ReadManifest(*source, top, tick), platform, tick);
}

Image ImageOf(const ImageConfig& config, size_t layer_count,
              const std::optional<Platform>& platform) {
  if (config.platform.os != "linux" || (platform && !config.platform.Fits(*platform))) {
    Fail("this is an image for {}, not for {}", config.platform.ToString(),
         platform ? platform->ToString() : "linux");
  }
  if (config.diff_ids.size() != layer_count) {
    Fail(ErrorKind::kDamaged,
         "the manifest lists {} layers and the configuration {}; build the image again",
         layer_count, config.diff_ids.size());
  }
  Image image{.architecture = config.platform.architecture,
              .defaults = config.defaults,
              .volumes = config.volumes,
              .configuration = config.whole};
  for (const Digest& diff_id : config.diff_ids) image.layers.push_back({.diff_id = diff_id});
  return image;
}

std::string ListChoices(std::vector<std::string> choices) {
  std::ranges::sort(choices);
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());
  if (choices.size() > kMaxChoicesShown) {
    choices.resize(kMaxChoicesShown);
    choices.emplace_back("and more");
  }
  return choices.empty() ? "(none)" : Join(choices, ", ");
}

}  // namespace dsec

#include "builder/oci/saved_image.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "builder/oci/reference.h"

namespace dsec {
namespace {

constexpr const char* kLayoutIndex = "index.json";
constexpr const char* kDockerIndex = "manifest.json";

bool SameReference(const std::string& one, const std::string& other) {
  bool same = one == other;
  BestEffort([&] { same = ImageReference::Parse(one) == ImageReference::Parse(other); });
  return same;
}

[[noreturn]] void FailChoice(const std::string& choice, const std::vector<std::string>& names) {
  if (choice.empty()) {
    Fail("the source holds several images; after the path, add a colon and one of: {}",
         ListChoices(names));
  }
  Fail(ErrorKind::kNotFound, "the source holds no image '{}'; it has: {}", choice,
       ListChoices(names));
}

// Opens a file of an archive, and verifies it if its name is a digest. Most names are:
// blobs/sha256/HEX, sha256:HEX or HEX.json. The ID in ID/layer.tar is not a digest, so such a layer
// is verified only by its diff_id.
ByteStream OpenMember(const ImageFiles& files, const std::string& name, Tick tick) {
  std::string_view hex = name;
  if (hex.ends_with(".json")) hex.remove_suffix(5);
  hex.remove_prefix(hex.find_last_of("/:") + 1);
  ByteStream stream = files.Open(name, std::move(tick));
  const std::optional<std::string> bytes = FromHex(hex);
  if (!bytes || bytes->size() != Digest::kSize) return stream;
  return Verified(std::move(stream), {Digest(bytes->data()), files.Size(name)}, name);
}

}  // namespace

NamedImage ReadLayout(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                      const std::optional<Platform>& platform, const Tick& tick) {
  if (!files->Has(kLayoutIndex)) {
    Fail(
        "it has no {}, so it is not an OCI layout; for what `docker save` wrote, use "
        "docker-archive:",
        kLayoutIndex);
  }
  ImageManifest index = ImageManifest::Parse(files->Read(kLayoutIndex, tick), kLayoutIndex);
  std::vector<std::string> names;
  for (const Descriptor& entry : index.entries) {
    const std::string& name = entry.reference.empty() ? entry.tag : entry.reference;
    if (!name.empty()) names.push_back(name);
  }
  std::erase_if(index.entries, [&](const Descriptor& entry) {
    return !choice.empty() && entry.tag != choice &&
           (entry.reference.empty() || !SameReference(entry.reference, choice));
  });
  if (index.entries.empty()) {
    if (choice.empty()) Fail(ErrorKind::kNotFound, "the source holds no image");
    FailChoice(choice, names);
  }
  // The remaining entries must be one image, or several platforms of one image.
  const Descriptor& first = index.entries.front();
  bool one_manifest = true;
  for (const Descriptor& entry : index.entries) {
    if (entry.digest == first.digest) continue;
    one_manifest = false;
    if (entry.tag != first.tag || entry.reference != first.reference) FailChoice("", names);
  }
  return {one_manifest ? ReadImage(files, first, platform, tick)
                       : ReadImage(files, index, platform, tick),
          first.reference.empty() ? first.tag : first.reference};
}

NamedImage ReadDockerArchive(const std::shared_ptr<ImageFiles>& files, const std::string& choice,
                             const std::optional<Platform>& platform, const Tick& tick) {
  if (!files->Has(kDockerIndex)) {
    if (files->Has(kLayoutIndex)) return ReadLayout(files, choice, platform, tick);
    Fail(
        "it has no {}, so `docker save` did not write it; for a tar of files, use `mkdsec-layer "
        "build`",
        kDockerIndex);
  }
  std::vector<SavedImage> images =
      SavedImage::ParseAll(files->Read(kDockerIndex, tick), kDockerIndex);
  if (images.empty()) Fail(ErrorKind::kNotFound, "the source holds no image");
  std::vector<std::string> names;
  for (const SavedImage& image : images) {
    names.insert(names.end(), image.references.begin(), image.references.end());
  }
  const auto is_chosen = [&](const std::string& name) { return SameReference(name, choice); };
  std::erase_if(images, [&](const SavedImage& image) {
    return !choice.empty() && std::ranges::none_of(image.references, is_chosen);
  });
  if (images.size() != 1) FailChoice(images.empty() ? choice : "", names);

  const SavedImage& saved = images.front();
  const std::string config = ReadWhole(OpenMember(*files, saved.config, tick), saved.config);
  Image image = ImageOf(ImageConfig::Parse(config, saved.config), saved.layers.size(), platform);
  for (size_t i = 0; i < image.layers.size(); ++i) {
    image.layers[i].open = [files, name = saved.layers[i]](Tick layer_tick) {
      return OpenMember(*files, name, std::move(layer_tick));
    };
  }
  return {std::move(image), saved.references.empty() ? "" : saved.references.front()};
}

}  // namespace dsec

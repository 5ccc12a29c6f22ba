#include "builder/oci_export/layer_tar.h"

#include "base/error.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// Raise this whenever a layer would give another tar.
constexpr uint64_t kTarRecipe = 1;
// Docker's classic image store cannot save or push a layer with sparse files, so only files that
// would be costly to fill are written as such.
constexpr uint64_t kMostFilledBytes = 64 * kMiB;
constexpr std::string_view kWhiteout = ".wh.";

// Whether these are the attributes that every engine gives a directory that a tar does not list.
bool AreUsual(Attributes attributes) {
  attributes.mtime = attributes.mtime_nanoseconds = 0;
  return attributes == Attributes();
}

TarHeader Marker(const std::string& directory, std::string_view name) {
  return {fmt::format("{}{}{}", directory, kWhiteout, name), {.mode = S_IFREG}};
}

}  // namespace

// A tar that leaves an implied directory out is the same on every base, and so is pushed only once.
// But some engines would then reset the attributes of a directory such as /tmp.
LayerTar::LayerTar(const StoredTree& tree, size_t first, size_t index) : layer_(tree.layer(index)) {
  const std::vector<TreeLayer>& all = tree.merged().layers();
  const MergedTree so_far({all.begin(), all.begin() + static_cast<ptrdiff_t>(index) + 1});
  for (const ErofsReader::InodeNumber inode : layer_.manifest().implied_directories) {
    const std::vector<std::string_view> names = layer_.image().PathOf(inode);
    MergedTree::Node node = so_far.Root();
    for (const std::string_view name : names) node = so_far.Find(node, name).value_or(node);
    const Attributes shown = so_far.AttributesOf(node);
    const bool is_below = index > first && node.shown.layer != index;
    if (!is_below || (!names.empty() && !AreUsual(shown))) listed_[inode] = shown;
  }
}

Digest LayerTar::Variant() const {
  Encoder encoder;
  encoder(kTarRecipe, layer_.digest(), listed_);
  return Sha256(encoder.Take());
}

void LayerTar::Write(TarStream::Options options) const {
  layer_.chunks();
  const ErofsReader& image = layer_.image();
  const MergedTree alone({{layer_.name(), &layer_.manifest(), &image}});
  options.most_filled_bytes = kMostFilledBytes;
  TarStream tar(std::move(options));
  const auto add_directory = [&](const std::string& path, ErofsReader::InodeNumber inode) {
    if (!layer_.manifest().IsImplied(inode)) {
      tar.Add({path, alone.AttributesOf({{0, inode}})});
    } else if (const auto listed = listed_.find(inode); listed != listed_.end()) {
      tar.Add({path, listed->second});
    }
  };

  add_directory("./", image.root());
  image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
    if (entry.name.starts_with(kWhiteout)) {
      Fail(ErrorKind::kContent,
           "an image cannot hold /{}, since engines take its name for a deletion; build the layer "
           "without it",
           path);
    }
    const Attributes stored = image.AttributesOf(entry.inode);
    if (entry.is_directory) {
      add_directory(path + "/", entry.inode);
      if (stored.xattrs.contains(kOpaqueXattr)) tar.Add(Marker(path + "/", ".wh..opq"));
    } else if (stored.IsWhiteout() ||
               !tar.Add(path, alone.AttributesOf({{0, entry.inode}}), layer_, entry.inode)) {
      tar.Add(Marker(path.substr(0, path.size() - entry.name.size()), entry.name));
    }
  });
  tar.Finish();
}

}  // namespace dsec

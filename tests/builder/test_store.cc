#include "tests/builder/test_store.h"

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "layerstore/format/chunk_codec.h"
#include "layerstore/format/keys.h"
#include "layerstore/read/resolve.h"

namespace dsec {

TestStore::TestStore(const Path& directory)
    : path_(directory.empty() ? scratch_.path() / "store" : directory),
      stores_(OpenStores({path_})) {}

Digest TestStore::BuildFrom(const std::string& name, const Path& source,
                            BuildOptions options) const {
  options.tag = LayerRef::ParseTag(name);
  options.source = source;
  return BuildLayer(stores_, options);
}

Digest TestStore::Build(const std::string& name, const std::string& tar,
                        BuildOptions options) const {
  const TemporaryDirectory directory;
  WriteFile(directory.path() / "source", tar);
  return BuildFrom(name, directory.path() / "source", std::move(options));
}

StoredTree TestStore::Load(const std::string& environment) const {
  return {stores_, Resolve(ParseEnvironment(environment), stores_)};
}

std::string TestStore::Show(const std::string& environment) const {
  const StoredTree tree = Load(environment);
  const MergedTree& merged = tree.merged();
  PlanComposition(merged);
  std::vector<std::string> words;
  const auto add = [&](std::string word, const MergedTree::Node& node) {
    const Attributes attributes = merged.AttributesOf(node);
    const uint32_t mode = attributes.mode & 07777;
    if (attributes.IsDirectory()) word += mode == 0755 ? "/" : fmt::format("/{:o}", mode);
    if (attributes.IsSymlink()) word += "->" + merged.ImageOf(node).TargetOf(node.shown.inode);
    if (attributes.IsRegular()) word += "=" + ContentOf(tree, node);
    if (word != "/") words.push_back(word);
  };
  add("", merged.Root());
  merged.Walk(merged.Root(), add);
  return Join(words, " ");
}

uint64_t TestStore::PackBytes() const {
  uint64_t total = 0;
  for (const std::string& key : objects().List("packs/", SIZE_MAX)) total += *objects().Size(key);
  return total;
}

std::string DeviceOf(const StoredLayer& layer) {
  std::string device(layer.manifest().device_size, '\0');
  const Locations& locations = layer.locations();
  for (size_t i = 0; i < layer.chunks().size(); ++i) {
    const Chunk& chunk = layer.chunks()[i];
    const auto [pack, offset, size] = locations.chunks[i];
    const std::string stored =
        layer.store().Get(keys::Pack(locations.packs[pack]), {.range = ByteRange{offset, size}});
    if (!ExpandAndVerifyChunk(stored, chunk.digest, {&device[chunk.offset], chunk.size})) {
      Fail(ErrorKind::kDamaged, "chunk {} is wrong", i);
    }
  }
  return device;
}

std::string ContentOf(const StoredTree& tree, const MergedTree::Node& file) {
  const StoredLayer& layer = tree.layer(file.shown.layer);
  const std::string device = DeviceOf(layer);
  std::string content(layer.image().SizeOf(file.shown.inode), '\0');
  for (const ErofsReader::Extent& extent : layer.image().ExtentsOf(file.shown.inode)) {
    device.copy(&content[extent.file_offset], extent.size, extent.device_offset);
  }
  return content;
}

std::string Filter(const std::vector<std::string>& command, std::string_view input) {
  const CommandResult result = RunCommand(command, {}, input);
  if (result.status != 0) Fail("`{}` failed: {}{}", Join(command, " "), result.err, result.out);
  return result.out;
}

}  // namespace dsec

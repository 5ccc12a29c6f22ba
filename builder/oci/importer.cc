#include "builder/oci/importer.h"

#include <algorithm>
#include <deque>

#include "builder/erofs/erofs_writer.h"
#include "builder/oci/collapse.h"
#include "builder/oci/conversions.h"
#include "builder/sources/sources.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/mend.h"
#include "layerstore/publish/record_image.h"
#include "layerstore/read/refs.h"

namespace dsec {
namespace {

// Docker makes at most 127 layers. There is a limit because each conversion looks at all the layers
// below it.
constexpr size_t kMaxImageLayers = 1000;

// Each position in the image gets its own layer name, because a new layer reuses chunks and
// profiles from the previous layer of the same name.
LayerRef NameOfLayer(const LayerRef& environment, size_t position) {
  constexpr size_t kRoomForName = 240;
  std::string name = environment.family().substr(std::string_view("env/").size(), kRoomForName);
  if (name.ends_with('/')) name.pop_back();
  return LayerRef::Parse(fmt::format("base/{}/layer-{}", name, position + 1));
}

LayerRef Pinned(const LayerRef& name, const Digest& digest) {
  return LayerRef::Parse(name.family() + "@" + digest.ToString());
}

// Converts one image layer and writes it to the store.
class LayerConversion {
 public:
  LayerConversion(ChunkChecker& checker, ChunkExchange& exchange,
                  std::vector<const StoredLayer*> below, const ImportOptions& options)
      : store_(checker.store()),
        deduplicator_(checker, options.index_copies, options.fresh),
        packs_(deduplicator_.log(), PackWriter::Keeping::kOnRequest, &exchange),
        lower_(std::move(below), [this](const PackId& pack) { return packs_.IndexOf(pack); }) {}

  std::optional<Digest> FindEarlier(const ImageLayer& source) {
    return FindConversion(deduplicator_.checker(), source.diff_id, lower_,
                          deduplicator_.condemned());
  }

  // `total` is the progress of the whole image, to which this layer's progress is added.
  Digest Run(const ImageLayer& source, const LayerRef& name, const ImportOptions& options,
             BuildProgress& total) {
    deduplicator_.AddPredecessorOf(name);
    FileTree tree({.lower = &lower_, .directories_replace_links = true});
    ContentWriter content(deduplicator_, packs_, options.threads);
    const auto tick = [&, before = total] {
      total = {before.entries + tree.entry_count(), before.read_bytes + content.bytes_read(),
               before.written_bytes + packs_.written_bytes()};
      if (options.on_progress) options.on_progress(total);
    };
    ReadChecked(source, {tree, content, tick});
    content.Finish();
    tick();

    const NewLayer layer = LayOutLayer(tree.root(), packs_.packs());
    deduplicator_.condemned().CheckWithin(kLongestBuild);
    if (options.fresh ||
        !HasWholeLayer(deduplicator_.checker(), layer.digest, deduplicator_.condemned())) {
      WriteLayer(store_, layer, [this] { packs_.Keep(); });
    }
    RecordConversion(store_, source.diff_id, lower_.answers(), layer.digest);
    NoteNewest(store_, name, layer.digest);
    return layer.digest;
  }

 private:
  // Reads the tar and verifies its diff_id. Imports of other images will reuse the conversion by
  // that digest, so an image must not be able to claim a false one.
  static void ReadChecked(const ImageLayer& source, const SourceSink& sink) {
    Sha256Stream hash;
    ByteStream tar = Decompressed(source.open(sink.tick));
    const ByteStream hashed = [&] {
      const std::string_view piece = tar();
      hash.Update(piece);
      return piece;
    };
    // Some builders write an empty layer as no bytes at all, which is not a tar.
    if (source.diff_id != Sha256("")) ReadTar(hashed, sink);
    while (!hashed().empty()) sink.tick();
    if (const Digest actual = hash.Finish(); actual != source.diff_id) {
      Fail(ErrorKind::kDamaged,
           "the layer's content has the digest {}; make or push the image again",
           actual.ToString());
    }
  }

  ObjectStore& store_;
  Deduplicator deduplicator_;
  PackWriter packs_;
  LowerTree lower_;
};

// Whether `tag` already points at this image as format version 1 stored it, which is without the
// image configuration. Such a name may be replaced without --force.
bool IsSameImage(ObjectStore& store, const LayerRef& tag, const Environment& imported,
                 bool has_volumes) {
  Environment there;
  if (!BestEffort([&] { there = Environment::Decode(ReadRef(store, tag).environment.value()); }))
    return false;
  std::vector<Digest> layers = imported.LayerDigests();
  if (has_volumes && layers.size() == there.layers.size() + 1) layers.pop_back();
  return there.LayerDigests() == layers && there.defaults == imported.defaults &&
         there.architecture == imported.architecture && there.image_configuration.empty();
}

// An engine may build on any of an image's layers, so each gets an entry. Only the top one can use
// the `merged` layers. An image with too many layers gets no entries, and no engine runs one.
IndexedImage IndexOf(const Image& image, const std::vector<const StoredLayer*>& converted,
                     const LayerRef& tag, const std::vector<LayerRef>& merged) {
  IndexedImage indexed{DigestsOf(merged)};
  if (converted.empty() || converted.size() > kMaxLayers) return indexed;
  Environment below;
  std::optional<Digest> chain;
  for (size_t i = 0; i < converted.size(); ++i) {
    chain = ChainId(chain, image.layers[i].diff_id);
    below.Stack({.layers = {Pinned(NameOfLayer(tag, i), converted[i]->digest())}});
    indexed.entries.push_back({*chain, below.layers});
  }
  indexed.entries.back().layers = merged;
  return indexed;
}

}  // namespace

std::optional<std::string> Importer::FindManifest(const Digest& digest) const {
  PullRecord record;
  BestEffort([&] { record = DecodeSealed<PullRecord>(store_->Get(keys::Pull(digest))); });
  return Sha256(record.manifest) == digest ? std::optional(record.manifest) : std::nullopt;
}

bool Importer::HasWhole(const Environment& environment) {
  const Condemned condemned(*store_);
  return std::ranges::all_of(environment.LayerDigests(), [&](const Digest& layer) {
    return HasWholeLayer(checker_, layer, condemned);
  });
}

ImportResult Importer::Import(const Image& image, const ImportOptions& options) {
  if (options.tag.kind() != Kind::kEnvironment) {
    Fail(ErrorKind::kUsage, "{} names a layer; name an image env/NAME:VERSION",
         options.tag.Label());
  }
  if (image.layers.size() > kMaxImageLayers) {
    Fail("{} layers are more than the limit of {}; squash the image", image.layers.size(),
         kMaxImageLayers);
  }
  PrepareStore(*store_);
  ImportResult result{.image_layers = image.layers.size()};
  BuildProgress total;
  const auto tick = [&] {
    if (options.on_progress) options.on_progress(total);
  };

  std::deque<StoredLayer> loaded;
  std::vector<const StoredLayer*> stack;
  stack.reserve(image.layers.size());
  for (const LayerRef& layer : options.known)
    stack.push_back(&loaded.emplace_back(StoreList{store_}, layer));
  for (const ImageLayer& source : std::span(image.layers).subspan(stack.size())) {
    try {
      LayerConversion conversion(checker_, exchange_, stack, options);
      const auto find = [&] {
        return options.fresh ? std::nullopt : conversion.FindEarlier(source);
      };
      std::optional<Digest> digest = find();
      if (!digest) {
        const Cleanup claim = converting_.Take(source.diff_id, tick);
        if (digest = find(); !digest) {
          digest = conversion.Run(source, NameOfLayer(options.tag, stack.size()), options, total);
          ++result.converted;
        }
      }
      stack.push_back(&loaded.emplace_back(StoreList{store_}, LayerRef(*digest)));
    } catch (const Error& error) {
      throw error.Within(fmt::format("layer {} ({})", stack.size() + 1, source.diff_id.ToString()));
    }
    tick();
  }

  try {
    Environment environment{.architecture = image.architecture,
                            .defaults = image.defaults,
                            .image_configuration = image.configuration};
    const auto add_layer = [&](const Digest& digest) {
      environment.Stack(
          {.layers = {Pinned(NameOfLayer(options.tag, environment.layers.size()), digest)}});
    };
    const CollapsedLayers collapsed =
        Collapse(checker_, stack, options.known.size(), image.volumes, options.fresh);
    environment.layers = options.known;
    std::ranges::for_each(std::span(collapsed.layers).subspan(options.known.size()), add_layer);
    const IndexedImage indexed = IndexOf(image, stack, options.tag, environment.layers);
    if (collapsed.directories) add_layer(*collapsed.directories);
    result.layers = environment.layers.size();
    const bool may_move =
        options.force || IsSameImage(*store_, options.tag, environment, !image.volumes.empty());
    if (options.indexed && !indexed.entries.empty()) RecordImage(*store_, indexed);
    result.digest = PublishEnvironment(*store_, options.tag, environment, may_move);
    RepairOtherLayers(checker_, environment.LayerDigests());
    for (const std::string& manifest : image.manifests)
      store_->Put(keys::Pull(Sha256(manifest)), EncodeSealed(PullRecord{result.digest, manifest}));
  } catch (const Error& error) {
    throw error.Within("store " + store_->Name());
  }
  return result;
}

}  // namespace dsec

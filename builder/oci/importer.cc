#include "builder/oci/importer.h"

#include <algorithm>
#include <deque>

#include "builder/erofs/erofs_writer.h"
#include "builder/oci/collapse.h"
#include "builder/oci/conversions.h"
#include "builder/sources/sources.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/mend.h"
#include "layerstore/read/refs.h"

namespace dsec {
namespace {

// Docker makes at most 127. Each conversion looks at all the layers below it.
constexpr size_t kMaxImageLayers = 1000;
constexpr Duration kTickWhileWaiting(100);

// Each place in the image has a name of its own, since chunks are reused and profiles carry over
// from the last layer of the same name.
LayerRef NameOfLayer(const LayerRef& environment, size_t position) {
  constexpr size_t kRoomForName = 240;
  std::string name = environment.family().substr(std::string_view("env/").size(), kRoomForName);
  if (name.ends_with('/')) name.pop_back();
  return LayerRef::Parse(fmt::format("base/{}/layer-{}", name, position + 1));
}

LayerRef Pinned(const LayerRef& name, const Digest& digest) {
  return LayerRef::Parse(name.family() + "@" + digest.ToString());
}

// One image layer on its way into the store.
class Conversion {
 public:
  Conversion(ChunkChecker& checker, ChunkExchange& exchange, std::vector<const StoredLayer*> below,
             const ImportOptions& options)
      : store_(checker.store()),
        known_(checker, options.index_copies, options.fresh),
        packs_(known_.log(), PackWriter::Keeping::kOnRequest, &exchange),
        lower_(std::move(below), [this](const PackId& pack) { return packs_.IndexOf(pack); }) {}

  std::optional<Digest> FindEarlier(const ImageLayer& source) {
    return FindConversion(known_.checker(), source.diff_id, lower_, known_.condemned());
  }

  // `total` counts all of the image's layers.
  Digest Run(const ImageLayer& source, const LayerRef& name, const ImportOptions& options,
             BuildProgress& total) {
    known_.AddPredecessorOf(name);
    FileTree tree({.lower = &lower_, .directories_replace_links = true});
    ContentWriter content(known_, packs_, options.threads);
    const auto tick = [&, before = total] {
      total = {before.entries + tree.entry_count(), before.read_bytes + content.bytes_read(),
               before.written_bytes + packs_.written_bytes()};
      if (options.on_progress) options.on_progress(total);
    };
    ReadChecked(source, {tree, content, tick});
    content.Finish();
    tick();

    const NewLayer layer = LayOutLayer(tree.root(), packs_.packs());
    known_.condemned().CheckWithin(kLongestBuild);
    if (options.fresh || !HasWholeLayer(known_.checker(), layer.digest, known_.condemned())) {
      WriteLayer(store_, layer, [this] { packs_.Keep(); });
    }
    RecordConversion(store_, source.diff_id, lower_.answers(), layer.digest);
    NoteNewest(store_, name, layer.digest);
    return layer.digest;
  }

 private:
  // Other images will trust the record by this hash, so an image must not be able to lie about it.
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
      Fail(ErrorKind::kDamaged, "its content has the digest {}; make or push the image again",
           actual.ToString());
    }
  }

  ObjectStore& store_;
  Deduplicator known_;
  PackWriter packs_;
  LowerTree lower_;
};

// Whether `tag` stands for this very image without its configuration, as format 1 stored it. The
// name may then move.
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

}  // namespace

Cleanup Importer::Claim(const Digest& diff_id, const std::function<void()>& tick) {
  std::unique_lock lock(mutex_);
  while (!converting_.insert(diff_id).second) {
    released_.wait_for(lock, kTickWhileWaiting);
    lock.unlock();
    tick();
    lock.lock();
  }
  return Cleanup([this, diff_id] {
    const std::scoped_lock relock(mutex_);
    converting_.erase(diff_id);
    released_.notify_all();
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
  for (const ImageLayer& source : image.layers) {
    try {
      Conversion conversion(checker_, exchange_, stack, options);
      const auto find = [&] {
        return options.fresh ? std::nullopt : conversion.FindEarlier(source);
      };
      std::optional<Digest> digest = find();
      if (!digest) {
        const Cleanup claim = Claim(source.diff_id, tick);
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
    for (const Digest& digest : Collapse(checker_, stack, image.volumes, options.fresh)) {
      environment.Stack(
          {.layers = {Pinned(NameOfLayer(options.tag, environment.layers.size()), digest)}});
    }
    result.layers = environment.layers.size();
    const bool may_move =
        options.force || IsSameImage(*store_, options.tag, environment, !image.volumes.empty());
    result.digest = PublishEnvironment(*store_, options.tag, environment, may_move);
    MendOthers(checker_, environment.LayerDigests());
  } catch (const Error& error) {
    throw error.Within("store " + store_->Name());
  }
  return result;
}

}  // namespace dsec

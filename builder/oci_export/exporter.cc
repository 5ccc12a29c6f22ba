#include "builder/oci_export/exporter.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/files.h"
#include "builder/oci_export/gzip_writer.h"
#include "builder/oci_export/image_documents.h"
#include "builder/oci_export/layer_tar.h"
#include "layerstore/format/keys.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/record_image.h"

namespace dsec {
namespace {

constexpr size_t kRememberedRepositories = 4;

// Writes the compressed tar to `path`, and fills in what `record` says of it.
void WriteBlob(const LayerTar& tar, const Path& path, const ExportCallbacks& callbacks,
               ExportRecord& record) {
  const Fd file = Open(path, O_WRONLY | O_CREAT, 0600);
  Sha256Stream plain;
  Sha256Stream compressed;
  GzipWriter gzip([&](std::string_view bytes) {
    compressed.Update(bytes);
    WriteAll(file.get(), bytes, path.native());
  });
  const auto write = [&](std::string_view bytes) {
    plain.Update(bytes);
    gzip.Write(bytes);
  };
  tar.Write({write, callbacks.tick, callbacks.warn});
  gzip.Finish();
  record.diff_id = plain.Finish();
  record.blob = compressed.Finish();
  record.size = file_size(path);
}

void AddToChainIndex(ObjectStore& store, const Environment& environment,
                     const std::vector<ExportRecord>& exported) {
  IndexedImage image{environment.LayerDigests()};
  for (const Digest& layer : image.stack) {
    if (!store.Size(keys::Manifest(layer))) Fail("it lacks the layer {}", layer.ToString());
  }
  auto end = environment.layers.end() - static_cast<ptrdiff_t>(exported.size());
  std::optional<Digest> chain;
  for (const ExportRecord& layer : exported) {
    chain = ChainId(chain, layer.diff_id);
    image.entries.push_back({*chain, {environment.layers.begin(), ++end}});
  }
  RecordImage(store, image);
}

}  // namespace

std::optional<ExportRecord> Exporter::FindRecord(const Digest& variant) {
  if (const std::scoped_lock lock(mutex_); records_.contains(variant)) return records_[variant];
  for (const std::shared_ptr<ObjectStore>& store : stores_) {
    ExportRecord record;
    BestEffort([&] {
      record = DecodeSealed<ExportRecord>(store->Get(keys::Export(variant), {.revalidate = true}));
    });
    if (record.variant != variant) continue;
    const std::scoped_lock lock(mutex_);
    return records_[variant] = record;
  }
  return std::nullopt;
}

void Exporter::SaveRecord(const ExportRecord& record) {
  ObjectStore& store = *stores_.front();
  BestEffort([&] {
    if (store.IsWritable() && IsStore(store))
      store.Put(keys::Export(record.variant), EncodeSealed(record));
  });
  const std::scoped_lock lock(mutex_);
  records_[record.variant] = record;
}

ExportRecord Exporter::Transfer(const LayerTar& tar, ImageSink& sink,
                                const ExportCallbacks& callbacks, ExportResult& result) {
  const Digest variant = tar.Variant();
  std::optional<ExportRecord> known = FindRecord(variant);
  const auto is_there = [&] {
    return known && sink.Has(known->blob, known->repositories, callbacks.tick);
  };
  if (is_there()) return *known;
  const Cleanup claim = transferring_.Take(variant, callbacks.tick);
  known = FindRecord(variant);
  if (is_there()) return *known;

  ExportRecord record = known.value_or(ExportRecord{variant, tar.layer().digest()});
  const TemporaryDirectory scratch;
  WriteBlob(tar, scratch.path() / "blob", callbacks, record);
  if (!sink.Has(record.blob, record.repositories, callbacks.tick)) {
    sink.Add(record.blob, MappedFile(scratch.path() / "blob").bytes(), callbacks.tick);
    ++result.written;
  }
  if (const std::string repository = sink.repository(); !repository.empty()) {
    std::erase(record.repositories, repository);
    record.repositories.insert(record.repositories.begin(), repository);
    record.repositories.resize(std::min(record.repositories.size(), kRememberedRepositories));
  }
  SaveRecord(record);
  return record;
}

ExportResult Exporter::Export(const Environment& environment, ImageSink& sink,
                              const std::string& name, const ExportCallbacks& callbacks) {
  const StoredTree tree(layers_, environment);
  // Engines do not honour an opaque root, so the layers that it hides are left out.
  const size_t first = PlanComposition(tree.merged()).first_layer;
  ExportResult result{.layers = tree.layer_count() - first};
  std::vector<ExportRecord> exported;
  for (size_t i = first; i < tree.layer_count(); ++i) {
    try {
      exported.push_back(Transfer(LayerTar(tree, first, i), sink, callbacks, result));
    } catch (const Error& error) {
      throw error.Within(environment.layers[i].Label());
    }
  }
  const std::string config = MakeImageConfig(environment, exported);
  if (!sink.Has(Sha256(config), {}, callbacks.tick))
    sink.Add(Sha256(config), config, callbacks.tick);

  // Index the image before it can be pulled.
  ObjectStore& store = *stores_.front();
  try {
    AddToChainIndex(store, environment, exported);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUnavailable) throw error.Within("store " + store.Name());
    callbacks.warn(
        fmt::format("engines will download this image, since store {} cannot index it: {}",
                    store.Name(), error.what()));
  }
  const std::string manifest = MakeImageManifest(config, exported);
  sink.Name(manifest, name, callbacks.tick);
  result.manifest = Sha256(manifest);
  return result;
}

}  // namespace dsec

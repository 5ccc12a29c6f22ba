#include "builder/oci_export/file_sinks.h"

#include <fcntl.h>
#include <sys/file.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "builder/export/output_file.h"
#include "builder/tar/tar_header.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

using nlohmann::json;

constexpr const char* kLayoutMarker = R"({"imageLayoutVersion":"1.0.0"})";
constexpr const char* kNameAnnotation = "org.opencontainers.image.ref.name";
constexpr size_t kBytesBetweenTicks = 4 * kMiB;

std::string PathOfBlob(const Digest& blob) { return "blobs/sha256/" + blob.Hex(); }

bool IsWholeReference(const std::string& name) {
  return name.find_first_of("/:") != std::string::npos;
}

// Replaces any entry that has this name.
void AddToIndex(json& index, const std::string& manifest, const std::string& name) {
  json annotations = {{kNameAnnotation, name}};
  if (IsWholeReference(name)) {
    const ImageReference reference = ImageReference::Parse(name);
    annotations = {{kNameAnnotation, reference.tag},
                   {"io.containerd.image.name", fmt::format("{}/{}:{}", reference.registry,
                                                            reference.repository, reference.tag)}};
  }
  json entries = json::array();
  for (const json& entry : index["manifests"]) {
    const json theirs = entry.value("annotations", json::object());
    const auto differs = [&](const auto& ours) {
      return theirs.value(ours.key(), json()) != ours.value();
    };
    if (std::any_of(annotations.items().begin(), annotations.items().end(), differs))
      entries.push_back(entry);
  }
  entries.push_back({{"mediaType", kManifestMediaType},
                     {"digest", Sha256(manifest).ToString()},
                     {"size", manifest.size()},
                     {"annotations", annotations}});
  index["schemaVersion"] = 2;
  index["manifests"] = std::move(entries);
}

void WriteInPieces(OutputFile& file, std::string_view bytes, const Tick& tick) {
  for (size_t at = 0; at < bytes.size(); at += kBytesBetweenTicks) {
    tick();
    file.Write(bytes.substr(at, kBytesBetweenTicks));
  }
}

class LayoutSink : public ImageSink {
 public:
  explicit LayoutSink(Path directory) : directory_(std::move(directory)) {
    MakeDirectories(directory_);
    const Fd lock = Lock();
    if (!exists(directory_ / "oci-layout")) {
      if (!ListDirectory(directory_).empty()) {
        Fail(ErrorKind::kUsage,
             "{} holds other files and is not an OCI layout; choose an empty directory",
             directory_.native());
      }
      Write("oci-layout", kLayoutMarker, [] {});
    }
    MakeDirectories(directory_ / "blobs/sha256");
  }

  // Another tool may have left a part of a blob under its name.
  bool Has(const Digest& blob, const std::vector<std::string>& /*repositories*/,
           const Tick& /*tick*/) override {
    const std::scoped_lock lock(mutex_);
    const Path path = directory_ / PathOfBlob(blob);
    if (!checked_.contains(blob) && exists(path) && Sha256(MappedFile(path).bytes()) == blob)
      checked_.insert(blob);
    return checked_.contains(blob);
  }

  void Add(const Digest& blob, std::string_view bytes, const Tick& tick) override {
    Write(PathOfBlob(blob), bytes, tick);
  }

  void Name(const std::string& manifest, const std::string& name, const Tick& tick) override {
    Add(Sha256(manifest), manifest, tick);
    const Fd lock = Lock();
    const Path path = directory_ / "index.json";
    const std::optional<std::string> text = ReadFileIfExists(path, kMaxDocumentSize);
    if (text) ImageManifest::Parse(*text, path);
    json index = json::parse(text.value_or("{}"));
    AddToIndex(index, manifest, name);
    Write("index.json", index.dump(), tick);
  }

 private:
  Fd Lock() const {
    Fd directory = Open(directory_, O_RDONLY | O_DIRECTORY);
    Check(flock(directory.get(), LOCK_EX), "cannot lock {}", directory_.native());
    return directory;
  }

  void Write(const std::string& name, std::string_view bytes, const Tick& tick) const {
    OutputFile file(directory_ / name);
    WriteInPieces(file, bytes, tick);
    file.Commit();
  }

  const Path directory_;
  std::mutex mutex_;
  std::set<Digest> checked_;
};

class ArchiveSink : public ImageSink {
 public:
  explicit ArchiveSink(const Path& path) : file_(path) {
    if (file_.IsTerminal())
      Fail(ErrorKind::kUsage, "the output is a terminal; name a file, or pipe it");
  }

  bool Has(const Digest& blob, const std::vector<std::string>& /*repositories*/,
           const Tick& /*tick*/) override {
    const std::scoped_lock lock(mutex_);
    return members_.contains(PathOfBlob(blob));
  }

  void Add(const Digest& blob, std::string_view bytes, const Tick& tick) override {
    const std::scoped_lock lock(mutex_);
    AddMember(PathOfBlob(blob), bytes, tick);
  }

  void Name(const std::string& manifest, const std::string& name, const Tick& tick) override {
    Add(Sha256(manifest), manifest, tick);
    const std::scoped_lock lock(mutex_);
    named_[name] = manifest;
  }

  void Finish() override {
    if (named_.empty()) return;
    json index;
    json for_docker = json::array();
    for (const auto& [name, manifest] : named_) {
      AddToIndex(index, manifest, name);
      const ImageManifest parsed = ImageManifest::Parse(manifest, "the manifest");
      json image = {{"Config", PathOfBlob(parsed.config.value().digest)},
                    {"RepoTags", json::array()}};
      if (IsWholeReference(name)) image["RepoTags"].push_back(name);
      for (const Descriptor& layer : parsed.layers)
        image["Layers"].push_back(PathOfBlob(layer.digest));
      for_docker.push_back(std::move(image));
    }
    AddMember("oci-layout", kLayoutMarker, [] {});
    AddMember("index.json", index.dump(), [] {});
    AddMember("manifest.json", for_docker.dump(), [] {});
    file_.Write(std::string(2 * kTarBlockSize, '\0'));
    file_.Commit();
  }

 private:
  void AddMember(const std::string& name, std::string_view bytes, const Tick& tick) {
    if (members_.contains(name)) return;
    if (std::exchange(is_cut_, true)) Fail("an earlier write to the archive failed");
    TarHeader header;
    header.path = name;
    header.size = bytes.size();
    header.data.push_back({0, bytes.size()});
    header.attributes.mode = S_IFREG | 0644;
    file_.Write(header.Encode());
    WriteInPieces(file_, bytes, tick);
    file_.Write(std::string(RoundUp(bytes.size(), kTarBlockSize) - bytes.size(), '\0'));
    is_cut_ = false;
    members_.insert(name);
  }

  std::mutex mutex_;  // Guards all below.
  OutputFile file_;
  bool is_cut_ = false;  // Whether the file ends in the middle of a member.
  std::set<std::string> members_;
  std::map<std::string, std::string> named_;
};

}  // namespace

std::unique_ptr<ImageSink> MakeLayoutSink(const Path& directory) {
  return std::make_unique<LayoutSink>(directory);
}

std::unique_ptr<ImageSink> MakeArchiveSink(const Path& file) {
  return std::make_unique<ArchiveSink>(file);
}

}  // namespace dsec

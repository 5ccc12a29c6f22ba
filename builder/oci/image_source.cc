#include "builder/oci/image_source.h"

#include "base/error.h"
#include "builder/oci/docker_daemon.h"

namespace dsec {
namespace {

// "out/App.tar.gz" gives "app".
std::string RepositoryOfPath(const Path& path) {
  Path name = std::filesystem::absolute(path).lexically_normal();
  name = name.has_filename() ? name.filename() : name.parent_path().filename();
  for (const char* extension : {".gz", ".zst", ".xz", ".bz2", ".tgz", ".tar"}) {
    if (name.extension() == extension) name = name.stem();
  }
  return LowerCase(name.string());
}

}  // namespace

ImageSource ImageSource::Parse(std::string_view text) {
  constexpr std::pair<std::string_view, Transport> kPrefixes[] = {
      {"docker://", Transport::kRegistry},
      {"docker-daemon:", Transport::kDaemon},
      {"docker-archive:", Transport::kDockerArchive},
      {"oci:", Transport::kLayout},
      {"oci-archive:", Transport::kLayoutArchive},
      {"dockerfile:", Transport::kDockerfile}};
  if (text.find('\0') != std::string_view::npos) {
    Fail(ErrorKind::kUsage, "the source holds a NUL byte; give it as UTF-8 text");
  }
  for (const auto& [prefix, transport] : kPrefixes) {
    if (!text.starts_with(prefix)) continue;
    const std::string_view rest = text.substr(prefix.size());
    ImageSource source;
    source.transport_ = transport;
    if (transport == Transport::kRegistry || transport == Transport::kDaemon) {
      ImageReference::Parse(rest);
      source.choice_ = rest;
      return source;
    }
    const size_t colon = rest.find(':');
    source.path_ = rest.substr(0, colon);
    if (colon != std::string_view::npos) source.choice_ = rest.substr(colon + 1);
    if (!source.path_.empty()) return source;
  }
  Fail(ErrorKind::kUsage,
       "'{}' is not a source; write docker://REF, docker-daemon:REF, docker-archive:FILE[:REF], "
       "oci:DIR[:TAG], oci-archive:FILE[:TAG] or dockerfile:DIR[:FILE]",
       text.substr(0, 500));
}

NamedImage ImageSource::Open(const Registries& registries, const std::optional<Platform>& platform,
                             const Tick& tick) const {
  if (transport_ == Transport::kRegistry) {
    return {registries.Open(ImageReference::Parse(choice_), platform, tick)};
  }
  if (transport_ == Transport::kDaemon) return {ReadFromDaemon(choice_, platform, tick)};
  const auto files = transport_ == Transport::kLayout ? ImageFiles::InDirectory(path_)
                                                      : ImageFiles::InArchive(path_, tick);
  return transport_ == Transport::kDockerArchive ? ReadDockerArchive(files, choice_, platform, tick)
                                                 : ReadLayout(files, choice_, platform, tick);
}

LayerRef ImageSource::DefaultName(const std::string& found) const {
  if (transport_ == Transport::kDockerfile) {
    // Every Harbor task keeps its Dockerfile in a folder of this name.
    const bool is_of_task = RepositoryOfPath(path_) == "environment";
    return ParseImportName("env/" + RepositoryOfPath(is_of_task ? path_ / ".." : path_));
  }
  const std::string& name = choice_.empty() ? found : choice_;
  const bool is_layout =
      transport_ == Transport::kLayout || transport_ == Transport::kLayoutArchive;
  if (name.empty() || (is_layout && name.find_first_of("/:") == std::string::npos)) {
    return ParseImportName(
        fmt::format("env/{}:{}", RepositoryOfPath(path_), name.empty() ? "latest" : name));
  }
  const ImageReference reference = ImageReference::Parse(name);
  return ParseImportName(
      fmt::format("env/{}:{}", reference.ShortRepository(),
                  reference.tag.empty() ? "sha256-" + reference.digest->Hex() : reference.tag));
}

LayerRef ParseImportName(std::string_view text) {
  if (!text.starts_with("env/")) {
    Fail(ErrorKind::kUsage, "'{}' cannot name an image; write env/NAME:VERSION",
         text.substr(0, 500));
  }
  return LayerRef::ParseTag(text);
}

}  // namespace dsec

#include "builder/oci/registry.h"

#include <list>

#include "base/error.h"
#include "base/text.h"
#include "builder/oci/registry_endpoint.h"
#include "builder/oci/registry_sink.h"

namespace dsec {
namespace {

RegistryAddress ParseMirror(std::string_view text, bool plain_http) {
  std::string_view rest = text;
  if (rest.starts_with("http://") || rest.starts_with("https://")) {
    plain_http = rest.starts_with("http://");
    rest.remove_prefix(rest.find("//") + 2);
  }
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const std::string_view host = rest.substr(0, rest.find('/'));
  const std::string prefix(rest.substr(std::min(host.size() + 1, rest.size())));
  if (!IsRegistryHost(host) || !(prefix.empty() || IsRepository(prefix))) {
    // Whatever stands before an '@' may be a password.
    Fail(ErrorKind::kUsage,
         "'{}' is not a mirror; write [http://]HOST[:PORT][/PREFIX], and put a login in Docker's "
         "config.json",
         text.substr(text.find('@') == std::string_view::npos ? 0 : text.rfind('@')));
  }
  return {plain_http, CanonicalRegistry(host), prefix.empty() ? "" : prefix + "/"};
}

// One repository. Each request tries the mirrors in order, and then the registry itself.
class Repository : public BlobSource, public std::enable_shared_from_this<Repository> {
 public:
  explicit Repository(KnownManifests known) : known_(std::move(known)) {}

  std::vector<std::string> TakeManifests() { return std::move(manifests_); }

  void Add(const std::shared_ptr<RegistryConnections>& connections, RegistryAddress address) {
    endpoints_.emplace_back(connections, std::move(address));
  }

  ByteStream OpenNamed(const std::string& name, const std::optional<Digest>& digest, Tick tick) {
    return ThreadedStream(
        [self = shared_from_this(), name, digest](const PieceWriter& write,
                                                  const std::stop_token& stop) {
          self->TryEach("manifest " + name, [&](RegistryEndpoint& endpoint) {
            std::optional<std::string> known;
            if (self->known_) {
              if (const auto wanted = digest ? digest : endpoint.FindDigest(name, stop))
                known = self->known_(*wanted);
            }
            const std::string manifest = known ? *known : endpoint.GetManifest(name, digest, stop);
            // Parse the manifest here, so that a mirror that returns a web page does not end the
            // search.
            ImageManifest::Parse(manifest, "the answer");
            if (!known) self->manifests_.push_back(manifest);
            write(manifest);
          });
        },
        std::move(tick));
  }

  ByteStream OpenManifest(const Descriptor& manifest, Tick tick) override {
    return OpenNamed(manifest.digest.ToString(), manifest.digest, std::move(tick));
  }

  ByteStream OpenBlob(const Descriptor& blob, Tick tick) override {
    return ThreadedStream(
        [self = shared_from_this(), blob](const PieceWriter& write, const std::stop_token& stop) {
          uint64_t offset = 0;
          self->TryEach("blob " + blob.digest.ToString(), [&](RegistryEndpoint& endpoint) {
            endpoint.GetBlob(blob.digest, blob.size, offset, write, stop);
          });
        },
        std::move(tick));
  }

 private:
  void TryEach(const std::string& what, const std::function<void(RegistryEndpoint&)>& action) {
    std::string earlier;
    for (RegistryEndpoint& endpoint : endpoints_) {
      try {
        return action(endpoint);
      } catch (const Error& error) {
        if (&endpoint == &endpoints_.back()) {
          Fail(error.kind(), "{} on {}: {}{}", what, endpoint.registry(), error.what(), earlier);
        }
        earlier += fmt::format(" [mirror {}: {}]", endpoint.registry(), error.what());
      }
    }
  }

  const KnownManifests known_;
  std::list<RegistryEndpoint> endpoints_;
  std::vector<std::string> manifests_;  // Manifests are read one at a time.
};

}  // namespace

Registries::Registries(bool plain_http, const std::vector<std::string>& mirrors,
                       KnownManifests known)
    : plain_http_(plain_http),
      known_(std::move(known)),
      connections_(std::make_shared<RegistryConnections>()) {
  for (const std::string& mirror : mirrors) mirrors_.push_back(ParseMirror(mirror, plain_http));
}

Registries::~Registries() = default;

// --plain-http never applies to the default registry. A list may mix it with a local registry, and
// its password must not be sent unencrypted.
RegistryAddress Registries::AddressOf(const ImageReference& reference) const {
  return {plain_http_ && reference.registry != kDefaultRegistry, reference.registry,
          reference.repository};
}

std::unique_ptr<ImageSink> Registries::OpenForPush(const ImageReference& reference) const {
  return MakeRegistrySink(connections_, AddressOf(reference));
}

Image Registries::Open(const ImageReference& reference, const std::optional<Platform>& platform,
                       const Tick& tick) const {
  const auto repository = std::make_shared<Repository>(known_);
  for (RegistryAddress mirror : mirrors_) {
    mirror.repository += reference.repository;
    mirror.mirrored = reference.registry;
    repository->Add(connections_, std::move(mirror));
  }
  repository->Add(connections_, AddressOf(reference));
  const std::string name = reference.digest ? reference.digest->ToString() : reference.tag;
  const std::string what = "manifest " + name;
  const std::string top = ReadWhole(repository->OpenNamed(name, reference.digest, tick), what);
  Image image = ReadImage(repository, ImageManifest::Parse(top, what), platform, tick);
  image.manifests = repository->TakeManifests();
  return image;
}

}  // namespace dsec

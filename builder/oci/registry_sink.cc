#include "builder/oci/registry_sink.h"

#include "builder/oci/threaded_stream.h"

namespace dsec {
namespace {

// A registry may hash or move a whole blob before it answers the upload.
constexpr Duration kUploadPatience = std::chrono::minutes(5);

class RegistrySink : public ImageSink {
 public:
  RegistrySink(std::shared_ptr<RegistryConnections> connections, RegistryAddress address)
      : repository_(address.registry + "/" + address.repository),
        endpoint_(std::move(connections), std::move(address)) {}

  bool Has(const Digest& blob, const std::vector<std::string>& repositories,
           const Tick& tick) override {
    bool has = false;
    Try("blob " + blob.ToString(), tick, [&](const std::stop_token& stop) {
      try {
        endpoint_.Send({.url = "blobs/" + blob.ToString(), .method = "HEAD", .stop = stop});
        has = true;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kNotFound) throw;
        has = std::ranges::any_of(
            repositories, [&](const std::string& other) { return Link(blob, other, stop); });
      }
    });
    return has;
  }

  void Add(const Digest& blob, std::string_view bytes, const Tick& tick) override {
    Try("blob " + blob.ToString(), tick, [&](const std::stop_token& stop) {
      const std::string place =
          endpoint_.Send({.url = "blobs/uploads/", .method = "POST", .stop = stop})
              .Header("location");
      if (place.empty()) Fail("the registry did not say where to upload to");
      endpoint_.Send({.url = place + (place.find('?') == std::string::npos ? '?' : '&') +
                             EncodeQuery({{"digest", blob.ToString()}}),
                      .method = "PUT",
                      .headers = {"Content-Type: application/octet-stream"},
                      .patience = kUploadPatience,
                      .stop = stop,
                      .body = bytes});
    });
  }

  void Name(const std::string& manifest, const std::string& name, const Tick& tick) override {
    Try("manifest " + name, tick, [&](const std::stop_token& stop) {
      endpoint_.Send({.url = "manifests/" + name,
                      .method = "PUT",
                      .headers = {fmt::format("Content-Type: {}", kManifestMediaType)},
                      .stop = stop,
                      .body = manifest});
    });
  }

  std::string repository() const override { return repository_; }

 private:
  // Asks the registry to share the blob that `other` has. Any refusal only means an upload.
  bool Link(const Digest& blob, const std::string& other, const std::stop_token& stop) {
    const std::string host = endpoint_.registry() + "/";
    bool linked = false;
    if (other == repository_ || !other.starts_with(host)) return false;
    BestEffort([&] {
      const std::string query =
          EncodeQuery({{"from", other.substr(host.size())}, {"mount", blob.ToString()}});
      linked = endpoint_.Send({.url = "blobs/uploads/?" + query, .method = "POST", .stop = stop})
                   .status == 201;
    });
    return linked;
  }

  // Retries `attempt` on a thread, so that `tick` can stop it.
  void Try(const std::string& what, const Tick& tick,
           const std::function<void(const std::stop_token&)>& attempt) {
    const ByteStream ended = ThreadedStream(
        [&](const PieceWriter& /*write*/, const std::stop_token& stop) {
          endpoint_.Retry(0, stop, [&] { attempt(stop); });
        },
        tick);
    try {
      ended();
    } catch (const Error& error) {
      throw error.Within(what + " on " + endpoint_.registry());
    }
  }

  const std::string repository_;
  RegistryEndpoint endpoint_;
};

}  // namespace

std::unique_ptr<ImageSink> MakeRegistrySink(std::shared_ptr<RegistryConnections> connections,
                                            RegistryAddress address) {
  return std::make_unique<RegistrySink>(std::move(connections), std::move(address));
}

}  // namespace dsec

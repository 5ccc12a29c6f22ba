#include "builder/oci/docker_daemon.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "builder/oci/saved_image.h"
#include "builder/oci/threaded_stream.h"
#include "layerstore/backends/http_client.h"

namespace dsec {
namespace {

// The daemon may write the whole image to its own disk before it sends a byte.
constexpr Duration kDaemonTimeout = std::chrono::minutes(30);
constexpr size_t kMaxRefusalSize = 64 * kKiB;

std::string DaemonSocket() {
  constexpr std::string_view kScheme = "unix://";
  const char* variable = std::getenv("DOCKER_HOST");
  const std::string_view host = variable != nullptr ? variable : "";
  if (host.empty()) return "/var/run/docker.sock";
  if (!host.starts_with(kScheme) || host == kScheme) {
    Fail("DOCKER_HOST is not unix://PATH; pipe `docker save` into docker-archive:- instead");
  }
  return std::string(host.substr(kScheme.size()));
}

ByteStream GetFromDaemon(const std::string& socket, const std::string& path, const Tick& tick) {
  const auto produce = [socket, path](const PieceWriter& write, const std::stop_token& stop) {
    // Check the socket first, because libcurl's error would name port 80 of localhost instead.
    Check(access(socket.c_str(), W_OK), "cannot reach the Docker daemon at {}", socket);
    const HttpRequest request{.url = "http://localhost" + path,
                              .patience = kDaemonTimeout,
                              .stop = stop,
                              .unix_socket = socket};
    std::string refusal;
    try {
      const HttpResponse response =
          HttpClient().Send(request, [&](const HttpResponse& head, std::string_view piece) {
            if (head.status != 200) return refusal.append(piece).size() < kMaxRefusalSize;
            write(piece);
            return true;
          });
      if (response.status != 200) {
        Fail("HTTP {}{}; check the name with `docker images`", response.status,
             ServerMessage(refusal));
      }
    } catch (const Error& error) {
      throw error.Within("the Docker daemon at " + socket);
    }
  };
  return ThreadedStream(produce, tick);
}

// Exports an image from the daemon once, on first use, for all of its layers.
class DaemonExport {
 public:
  DaemonExport(std::string socket, ImageConfig config)
      : socket_(std::move(socket)), config_(std::move(config)) {}

  ByteStream OpenLayer(const Digest& diff_id, const Tick& tick) {
    const std::scoped_lock lock(mutex_);
    if (!image_) {
      // Ask by id, because the name may have been moved to another image since it was inspected.
      const auto files = ImageFiles::InStream(
          GetFromDaemon(socket_, "/images/" + config_.id + "/get", tick), tick);
      image_ = ReadDockerArchive(files, "", config_.platform, tick).image;
    }
    const auto found = std::ranges::find(image_->layers, diff_id, &ImageLayer::diff_id);
    if (found == image_->layers.end()) {
      Fail("the Docker daemon exported no layer {}; pull the image again", diff_id.ToString());
    }
    return found->open(tick);
  }

 private:
  const std::string socket_;
  const ImageConfig config_;

  std::mutex mutex_;
  std::optional<Image> image_;
};

}  // namespace

Image ReadFromDaemon(const std::string& name, const std::optional<Platform>& platform,
                     const Tick& tick) {
  const std::string socket = DaemonSocket();
  const std::string what = "the Docker daemon's description";
  const ImageConfig config = ImageConfig::ParseInspection(
      ReadWhole(GetFromDaemon(socket, "/images/" + name + "/json", tick), what), what);
  Image image = ImageOf(config, config.diff_ids.size(), platform);
  const auto exported = std::make_shared<DaemonExport>(socket, config);
  for (ImageLayer& layer : image.layers) {
    layer.open = [exported, diff_id = layer.diff_id](const Tick& layer_tick) {
      return exported->OpenLayer(diff_id, layer_tick);
    };
  }
  return image;
}

}  // namespace dsec

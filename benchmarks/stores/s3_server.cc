#include "benchmarks/stores/s3_server.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "benchmarks/stores/loopback.h"

namespace dsec {
namespace {

constexpr const char* kUser = "dsec";
constexpr Duration kStartTimeout = std::chrono::seconds(60);
// Another process may take the port between its selection and the server's start.
constexpr int kAttempts = 3;

// MinIO answers anonymous requests with 503 until it is ready, and with 403 from then on.
bool IsReady(uint16_t port) {
  const Fd socket = ConnectOnLoopback(port);
  std::string status_line(12, '\0');
  return socket &&
         SendAll(socket,
                 fmt::format("GET /{}/x HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n", S3Server::kBucket)) &&
         recv(socket.get(), status_line.data(), status_line.size(), MSG_WAITALL) > 0 &&
         status_line.ends_with("403");
}

bool HasEnded(const Process& process) {
  siginfo_t ended{};
  waitid(P_PID, process.pid(), &ended, WEXITED | WNOHANG | WNOWAIT);
  return ended.si_pid != 0;
}

}  // namespace

S3Server::S3Server(const Path& parent) : directory_(parent) {
  const Path& home = directory_.path();
  MakeDirectories(home / "data" / kBucket);
  const Fd log = Open(home / "log", O_WRONLY | O_CREAT);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    port_ = PortOf(ListenOnLoopback(0));
    process_ = Process::Spawn(
        {kProgram, "server", "--quiet", "--address", fmt::format("127.0.0.1:{}", port_),
         home / "data"},
        {.descriptors = {{1, log.get()}, {2, log.get()}},
         // MinIO must not look for updates. The domain lets BUCKET.localhost name a bucket.
         .variables = {{"HOME", home},
                       {"MINIO_ROOT_USER", kUser},
                       {"MINIO_ROOT_PASSWORD", secret_},
                       {"MINIO_UPDATE", "off"},
                       {"MINIO_BROWSER", "off"},
                       {"MINIO_DOMAIN", "localhost"}}});
    for (const auto end = Clock::now() + kStartTimeout;
         Clock::now() < end && !HasEnded(process_);) {
      if (IsReady(port_)) return;
      std::this_thread::sleep_for(Duration(20));
    }
  }
  Fail("{} does not start: {}", kProgram, Trim(ReadFile(home / "log")));
}

std::map<std::string, std::string> S3Server::Variables() const {
  return {{"AWS_ENDPOINT_URL", fmt::format("http://127.0.0.1:{}", port_)},
          {"AWS_ACCESS_KEY_ID", kUser},
          {"AWS_SECRET_ACCESS_KEY", secret_},
          // Override the user's own settings, which could point a client elsewhere.
          {"AWS_ENDPOINT_URL_S3", ""},
          {"AWS_SESSION_TOKEN", ""},
          {"AWS_PROFILE", ""},
          {"AWS_CONFIG_FILE", "/dev/null"},
          {"AWS_SHARED_CREDENTIALS_FILE", "/dev/null"},
          {"AWS_EC2_METADATA_DISABLED", "true"},
          {"no_proxy", "*"}};
}

}  // namespace dsec

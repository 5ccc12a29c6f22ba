#include <gmock/gmock.h>

#include "base/files.h"
#include "base/process.h"
#include "tests/launcher/http/test_server.h"
#include "tests/support/errors.h"
#include "tests/support/skip.h"

namespace dsec::http {
namespace {

class HttpTls : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_UNLESS_PROGRAM("openssl");
    server_ = MakeIdentity("server", "IP:127.0.0.1");
  }

  ServerOptions MakeIdentity(const std::string& name, const std::string& subject) const {
    const Path base = directory_.path() / name;
    ServerOptions made{.certificate = base.native() + ".pem",
                       .private_key = base.native() + ".key"};
    const CommandResult result =
        RunCommand({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj",
                    "/CN=" + name, "-addext", "subjectAltName=" + subject, "-keyout",
                    made.private_key, "-out", made.certificate});
    EXPECT_EQ(result.status, 0) << result.err;
    return made;
  }

  TemporaryDirectory directory_;
  ServerOptions server_;
};

TEST_F(HttpTls, CarriesRequestsAndUpgrades) {
  const TestServer server(server_);
  EXPECT_THAT(server.url(), testing::StartsWith("https://"));
  const Client client(server.url(), {.ca_file = server_.certificate});
  for (const size_t size : {1, 20'000, 3'000'000}) {
    const std::string sent = Noise(size);
    EXPECT_TRUE(BodyOf(client, {.method = "PUT", .target = "/stream", .body = sent}) == sent);
  }
  EXPECT_FAILS(kUnavailable, "middle", BodyOf(client, {.target = "/cut"}));
  ExpectFullDuplex(client);
}

TEST_F(HttpTls, TrustsOnlyTheRightAuthorityAndName) {
  const ServerOptions other = MakeIdentity("other", "DNS:elsewhere.invalid");
  const TestServer server(server_);
  const TestServer misnamed(other);
  const Request request{.target = "/echo"};
  EXPECT_FAILS(kFailed, "not trusted", Client(server.url()).Send(request));
  EXPECT_THROW(Client(server.url(), {.ca_file = other.certificate}).Send(request), NotSentError);
  EXPECT_FAILS(kFailed, "address mismatch",
               Client(misnamed.url(), {.ca_file = other.certificate}).Send(request));
  const std::string by_name =
      "https://localhost" + misnamed.url().substr(misnamed.url().rfind(':'));
  EXPECT_FAILS(kFailed, "hostname mismatch",
               Client(by_name, {.ca_file = other.certificate}).Send(request));
}

TEST_F(HttpTls, SurvivesPlainAndVanishingClients) {
  const TestServer server(server_);
  EXPECT_THROW(Client("http" + server.url().substr(5)).Send({.target = "/echo"}), Error);
  const Client client(server.url(), {.ca_file = server_.certificate});
  // The server writes on to a closed connection, which must raise no SIGPIPE.
  client.Send({.method = "PUT", .target = "/stream", .body = Noise(16 * kMiB)});
  EXPECT_EQ(BodyOf(client, {.method = "PUT", .target = "/echo", .body = "ok"}), "ok");
}

TEST_F(HttpTls, NamesAFileThatItCannotUse) {
  const ServerOptions other = MakeIdentity("other", "DNS:elsewhere.invalid");
  EXPECT_FAILS(kUsage, "both", TestServer({.certificate = server_.certificate}));
  EXPECT_FAILS(kFailed, "other.key",
               TestServer({.certificate = server_.certificate, .private_key = other.private_key}));
  EXPECT_FAILS(kFailed, "absent.pem: No such file",
               Client("https://localhost", {.ca_file = directory_.path() / "absent.pem"}));
}

TEST_F(HttpTls, ShowsItsCertificateToAServerThatDemandsOne) {
  const ServerOptions identity = MakeIdentity("client", "DNS:client.invalid");
  const Path log = directory_.path() / "log";
  const Fd log_fd = Open(log, O_WRONLY | O_CREAT);
  const Process peer =
      Process::Spawn({"openssl", "s_server", "-www", "-accept", "127.0.0.1:0", "-cert",
                      server_.certificate, "-key", server_.private_key, "-Verify", "1",
                      "-verify_return_error", "-CAfile", identity.certificate},
                     {.descriptors = {{1, log_fd.get()}, {2, log_fd.get()}}});
  std::string said;
  while ((said = ReadFile(log)).find("ACCEPT") == std::string::npos) usleep(5000);
  const std::string url =
      "https://127.0.0.1:" + std::to_string(std::stoi(said.substr(said.rfind(':') + 1)));
  EXPECT_THROW(Client(url, {.ca_file = server_.certificate}).Send({.target = "/"}), Error);
  const Client known(url, {.ca_file = server_.certificate,
                           .certificate = identity.certificate,
                           .private_key = identity.private_key});
  EXPECT_THAT(BodyOf(known, {.target = "/"}), testing::HasSubstr("Subject: CN=client"));
}

}  // namespace
}  // namespace dsec::http

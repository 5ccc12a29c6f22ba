// The object stores, against real servers on loopback.
#include <netinet/in.h>
#include <sys/socket.h>

#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "benchmarks/stores/shaped_store.h"
#include "layerstore/backends/store_list.h"
#include "layerstore/core/codec.h"
#include "layerstore/format/keys.h"
#include "tests/layerstore/backends/store_contract.h"
#include "tests/support/errors.h"
#include "tests/support/random_tree.h"
#include "tests/support/skip.h"

namespace dsec {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Answers each request with what `answer` makes of its text, and hangs up. An empty answer stalls.
class ScriptedServer {
 public:
  explicit ScriptedServer(const std::function<std::string(const std::string&)>& answer) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    Check(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
    Check(listen(listener_.get(), 16), "listen");
    Check(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size), "name");
    host_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this, answer] {
      while (const Fd client{accept(listener_.get(), nullptr, nullptr)}) {
        std::string request;
        char letter = 0;
        while (!request.ends_with("\r\n\r\n") && recv(client.get(), &letter, 1, 0) == 1) {
          request += letter;
        }
        const std::string response = answer(request);
        send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
        if (response.empty()) recv(client.get(), &letter, 1, 0);
      }
    });
  }
  ~ScriptedServer() { shutdown(listener_.get(), SHUT_RDWR); }

  std::string url(const std::string& credentials = "") const {
    return "http://" + credentials + host_;
  }

 private:
  Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string host_;
  std::jthread thread_;
};

std::string Response(int status, const std::string& body = "", const std::string& headers = "") {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

std::string PathOf(const std::string& request) { return std::string(Split(request, ' ').at(1)); }

class Stores : public testing::Test {
 protected:
  Stores() { writer_->Put("a/large", large_); }

  void ExpectReadable(ObjectStore& store) const { ExpectReadContract(store, *writer_); }

  const TemporaryDirectory directory_;
  const std::shared_ptr<ObjectStore> writer_ = OpenStore(directory_.path());
  const std::string large_ = RandomBytes(1, 600'000);
};

TEST_F(Stores, ADirectoryKeepsTheContract) {
  ExpectContract(*OpenStore(directory_.path() / "new/store"),
                 *OpenStore(directory_.path() / "new/store"));
}

TEST_F(Stores, HttpKeepsTheContractAndItsConnection) {
  const ShapedStore server(directory_.path(), {});
  const auto store = OpenStore(server.url() + "/");
  for (int i = 0; i < 3; ++i) {
    store->Get("a/large", {.range = ByteRange{9, 9}});
    store->GetIfExists("a/missing");
    store->Size("a/large");
  }
  EXPECT_EQ(server.counters().connections, 1);
  EXPECT_LT(server.counters().bytes, 1000);
  ExpectReadable(*store);
  EXPECT_FAILS(kFailed, "cannot be written", store->Put("a/new", ""));
}

TEST_F(Stores, AServerThatIgnoresRangeKeepsTheContract) {
  const ScriptedServer server([&](const std::string& request) {
    const auto object = writer_->GetIfExists(PathOf(request).substr(1));
    return object ? Response(200, *object) : Response(404, "no");
  });
  ExpectReadable(*OpenStore(server.url()));
}

TEST_F(Stores, RedirectsKeepTheContract) {
  const ShapedStore target(directory_.path(), {});
  const ScriptedServer server([&](const std::string& request) {
    return Response(307, "moved", "Location: " + target.url() + PathOf(request) + "\r\n");
  });
  ExpectReadable(*OpenStore(server.url()));
}

TEST_F(Stores, APasswordReachesOnlyItsOwnServer) {
  const ScriptedServer echo([](const std::string& request) { return Response(200, request); });
  const ScriptedServer redirector(
      [&](const std::string&) { return Response(302, "", "Location: " + echo.url() + "\r\n"); });
  const auto store = OpenStore(echo.url("user:secret@"));
  EXPECT_EQ(store->Name(), echo.url());
  EXPECT_THAT(store->Get("k"), HasSubstr("Authorization: Basic"));
  EXPECT_THAT(store->Get("k", {.revalidate = true}), HasSubstr("Cache-Control: no-cache"));
  EXPECT_THAT(OpenStore(redirector.url("user:secret@"))->Get("k"), Not(HasSubstr("Authorization")));
}

TEST_F(Stores, HttpFailuresSayWhetherToTryAgain) {
  const std::map<std::string, std::string> answers = {
      {"/busy", Response(503)},
      {"/forbidden", Response(403)},
      {"/torn", Response(200, large_).substr(0, 200)},
      {"/elsewhere", Response(206, "x", "Content-Range: bytes 0-0/9\r\n")},
      {"/loop", Response(302, "", "Location: /loop\r\n")},
      {"/silent", ""}};
  const ScriptedServer server(
      [&](const std::string& request) { return answers.at(PathOf(request)); });
  const auto store = OpenStore(server.url());
  EXPECT_FAILS(kUnavailable, "503", store->Get("busy"));
  EXPECT_FAILS(kFailed, "403", store->Get("forbidden"));
  EXPECT_FAILS(kUnavailable, "", store->Get("torn"));
  EXPECT_FAILS(kUnavailable, "another part", store->Get("elsewhere", {.range = ByteRange{5, 1}}));
  EXPECT_FAILS(kFailed, "check the address", store->Get("loop"));
  EXPECT_FAILS(kUnavailable, "stopped answering", store->Get("silent", {.patience = Duration(50)}));
}

TEST_F(Stores, HttpsNeedsATrustedCertificate) {
  SKIP_UNLESS_PROGRAM("openssl");
  const Path pem = directory_.path() / "both.pem";
  ASSERT_EQ(RunCommand({"openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=t",
                        "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem})
                .status,
            0);
  Pipe output = MakePipe();
  const Process server = Process::Spawn(
      {"openssl", "s_server", "-WWW", "-no_dhe", "-accept", "127.0.0.1:0", "-cert", pem},
      {.descriptors = {{1, output.write_end.get()}}, .directory = directory_.path()});
  output.write_end.Reset();
  std::string line;
  for (char letter = 0; ReadUpTo(output.read_end.get(), {&letter, 1}, "") == 1 && letter != '\n';) {
    line += letter;
  }
  ASSERT_THAT(line, testing::StartsWith("ACCEPT 127.0.0.1:"));
  const std::string url = "https://" + line.substr(line.find(' ') + 1);
  EXPECT_FAILS(kFailed, "SSL_CERT_FILE", OpenStore(url)->Get("a/large"));
  setenv("SSL_CERT_FILE", pem.c_str(), 1);
  EXPECT_EQ(OpenStore(url)->Get("a/large", {.range = ByteRange{9, 9}}), large_.substr(9, 9));
}

TEST_F(Stores, AKilledWritersFileIsNoObjectAndALinkToNowhereIsAnError) {
  WriteFile(directory_.path() / "a/.tmp-killed", "123");
  EXPECT_THAT(writer_->List("a/"), ElementsAre("a/large"));
  EXPECT_EQ(writer_->DeleteUnfinished(UnixSeconds() - 3600), 0);
  EXPECT_EQ(writer_->DeleteUnfinished(UnixSeconds() + 3600), 3);
  EXPECT_THAT(ListDirectory(directory_.path() / "a"), ElementsAre("large"));
  std::filesystem::create_symlink("unmounted", directory_.path() / "a/refs");
  for (const char* folder : {"a/", "a/refs/", "a/refs/base/"})
    EXPECT_FAILS(kFailed, "a/refs", writer_->List(folder));
}

TEST_F(Stores, OnlyAnEmptyPlaceBecomesAStore) {
  EXPECT_FAILS(kFailed, "is not a store", PrepareStore(*writer_));
  const auto store = OpenStore(directory_.path() / "new/store");
  PrepareStore(*store);
  EXPECT_TRUE(IsStore(*store));
  store->Put(keys::kMarker, Seal({"st", "", 2}, ""));
  EXPECT_FAILS(kFailed, "upgrade", PrepareStore(*store));
}

TEST_F(Stores, FallbacksAreTriedAndAbsenceNeedsEveryStore) {
  const ScriptedServer busy([](const std::string&) { return Response(503); });
  const auto get = [](const std::vector<std::string>& locations, const std::string& key) {
    FromAnyStore(OpenStores(locations), "it",
                 [&](ObjectStore& store, const ReadOptions& options) { store.Get(key, options); });
  };
  EXPECT_NO_THROW(get({busy.url(), directory_.path() / "none", directory_.path()}, "a/large"));
  EXPECT_FAILS(kNotFound, "it is not in store", get({directory_.path()}, "x"));
  EXPECT_FAILS(kUnavailable, busy.url(), get({directory_.path(), busy.url()}, "x"));
}

}  // namespace
}  // namespace dsec

#include <gmock/gmock.h>

#include <thread>

#include "base/files.h"
#include "base/thread_pool.h"
#include "launcher/http/url.h"
#include "tests/launcher/http/test_server.h"
#include "tests/support/errors.h"

namespace dsec::http {
namespace {

TEST(HttpClient, SendsEncodedTextAsItIs) {
  const TestServer server;
  const std::string text = "a b+c/%&=#?\r\n\xff";
  EXPECT_EQ(BodyOf(Client(server.url() + "/describe/"),
                   {.target = fmt::format("/{0}?x={0}", PercentEncode(text)),
                    .headers = {{"X-Note", "hi"}}}),
            fmt::format("GET describe|{0} [x={0}] hi", text));
}

TEST(HttpClient, RefusesTextThatWouldChangeTheRequest) {
  const TestServer server;
  const Client client(server.url());
  EXPECT_FAILS(kUsage, "not encoded", client.Send({.target = "/a b"}));
  EXPECT_FAILS(kUsage, "control", client.Send({.target = "/", .headers = {{"A", "b\r\nC: d"}}}));
  EXPECT_FAILS(kUsage, "not a URL", Client("localhost:80"));
  EXPECT_FAILS(kUsage, "not an address", Client("http://user@localhost"));
}

TEST(HttpClient, KeepsItsConnection) {
  const TemporaryDirectory directory;
  const Path socket = directory.path() / "socket";
  const TestServer server({.listen = socket});
  const Client client(server.url());
  EXPECT_EQ(BodyOf(client, {.method = "POST", .target = "/echo", .body = "one"}), "one");
  std::filesystem::remove(socket);
  EXPECT_EQ(BodyOf(client, {.method = "POST", .target = "/stream", .body = "two"}), "two");
  // This one is left unread, so its connection is closed.
  EXPECT_EQ(client.Send({.target = "/describe"})->status(), 200);
  EXPECT_THROW(client.Send({.target = "/echo"}), NotSentError);
}

TEST(HttpClient, ServesManyThreads) {
  const TestServer server;
  const Client client(server.url());
  ParallelFor(1000, 16, [&](size_t index) {
    const std::string body = std::to_string(index);
    EXPECT_EQ(BodyOf(client, {.method = "POST", .target = "/echo", .body = body}), body);
  });
}

TEST(HttpClient, StreamsBothWays) {
  const TestServer server;
  const Client client(server.url());
  const std::string sent = Noise(8 * kMiB);
  const auto in_parts = [&](const PartWriter& write) {
    write("");
    for (size_t at = 0; at < sent.size(); at += 77'777) write(sent.substr(at, 77'777));
  };
  EXPECT_TRUE(BodyOf(client, {.method = "PUT", .target = "/stream", .write_body = in_parts}) ==
              sent);
  EXPECT_TRUE(BodyOf(client, {.method = "PUT", .target = "/stream", .body = sent}) == sent);
  EXPECT_FAILS(kFailed, "is over",
               client.Send({.method = "PUT", .target = "/stream", .body = "abc"})->ReadBody(2));
  ExpectFullDuplex(client);
}

TEST(HttpClient, NeverTakesACutBodyForAWholeOne) {
  const TestServer server;
  const Client client(server.url());
  EXPECT_FAILS(kUnavailable, "middle", BodyOf(client, {.target = "/cut"}));
  const auto failing = [](const PartWriter& write) {
    write("part");
    Fail("the source failed");
  };
  EXPECT_FAILS(kFailed, "the source failed",
               client.Send({.method = "PUT", .target = "/stream", .write_body = failing}));
  EXPECT_EQ(BodyOf(client, {.target = "/stream"}), "");
  EXPECT_EQ(server.whole_bodies, 1);
}

TEST(HttpClient, StopsSendingWhenRefused) {
  const TestServer server;
  const auto endless = [](const PartWriter& write) {
    for (;;) write(std::string(kKiB, 'a'));
  };
  EXPECT_EQ(Client(server.url())
                .Send({.method = "PUT", .target = "/echo", .write_body = endless})
                ->status(),
            413);
}

TEST(HttpClient, KnowsWhetherARequestMayHaveArrived) {
  const TemporaryDirectory directory;
  const ServerOptions options{.listen = directory.path() / "socket"};
  auto server = std::make_unique<TestServer>(options);
  const Client client(server->url());
  EXPECT_EQ(BodyOf(client, {.target = "/echo"}), "");
  server.reset();
  EXPECT_THROW(client.Send({.target = "/echo"}), NotSentError);

  server = std::make_unique<TestServer>(options);
  const std::jthread stopper([&] {
    while (server->holding == 0) std::this_thread::sleep_for(Duration(5));
    server.reset();
  });
  try {
    client.Send({.target = "/hold"});
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kUnavailable);
    EXPECT_EQ(dynamic_cast<const NotSentError*>(&error), nullptr);
  }
}

TEST(HttpClient, GivesUpOnASilentServer) {
  const TestServer server;
  EXPECT_FAILS(kUnavailable, "stalled",
               Client(server.url()).Send({.target = "/hold", .stall_timeout = Duration(50)}));
}

TEST(HttpClient, AbortEndsARead) {
  const TestServer server;
  const auto response = Client(server.url()).Send({.target = "/upgrade", .upgrade = "tcp"});
  Connection& connection = response->Upgraded();
  {
    const std::jthread reader([&] { BestEffort([&] { ReadAll(connection); }); });
    response->Abort();
  }
  EXPECT_FAILS(kUnavailable, "broke", connection.Write("more"));
}

}  // namespace
}  // namespace dsec::http

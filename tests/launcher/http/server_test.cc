#include <gmock/gmock.h>

#include <thread>

#include "base/files.h"
#include "tests/launcher/http/test_server.h"
#include "tests/support/errors.h"

namespace dsec::http {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::string_view kChunked = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

auto IsError(int status, const std::string& code) {
  return AllOf(StartsWith(fmt::format("HTTP/1.1 {} ", status)),
               HasSubstr(R"({"error":{"code":")" + code));
}

TEST(HttpServer, DecodesThePathAndTheQuery) {
  EXPECT_THAT(TestServer().Ask(
                  "PUT /describe/a%2Fb/c+d?x=1+2&x=%c3%a9%26&y HTTP/1.1\r\nX-NOTE: hi\r\n\r\n"),
              EndsWith("\r\n\r\nPUT describe|a/b|c+d [x=1 2] [x=é&] [y=] hi"));
}

TEST(HttpServer, AnswersPipelinedRequestsAndSkipsUnreadBodies) {
  EXPECT_THAT(
      TestServer().Ask("POST /nowhere HTTP/1.1\r\nContent-Length: 3\r\n\r\nabc"
                       "POST /echo HTTP/1.1\r\nContent-Length: 3\r\n\r\none" +
                       std::string(kChunked) + "1;x=y\r\nt\r\n2\r\nwo\r\n0\r\nA: b\r\n\r\n"),
      ContainsRegex("^HTTP/1.1 404.*\r\n\r\noneHTTP/1.1 200.*\r\n\r\ntwo$"));
}

TEST(HttpServer, ReadsARequestThatIsSplitAnywhere) {
  const TestServer server;
  const std::string request = std::string(kChunked) + "2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
  for (size_t at = 1; at < request.size(); ++at) {
    const auto socket = server.Connect(request.substr(0, at));
    EXPECT_FALSE(socket->Readable(Duration(3)));
    socket->Write(request.substr(at));
    socket->CloseWrite();
    EXPECT_THAT(ReadAll(*socket), EndsWith("\r\n\r\nabc")) << at;
  }
}

TEST(HttpServer, RefusesMalformedRequestsAndGoesOn) {
  std::atomic<int> refusals = 0;
  const TestServer server({.on_response = [&](int status) { refusals += status == 400 ? 1 : 0; }});
  const std::vector<std::string> requests = {
      "\x16\x03\x01\x02 hello",
      "GET /echo\r\n\r\n",
      "GET /echo HTTP/2.0\r\n\r\n",
      "GET /echo HTTP/1.1\n\n",
      "GET echo HTTP/1.1\r\n\r\n",
      "GET /echo?a=%4 HTTP/1.1\r\n\r\n",
      "GET /echo?a=%00 HTTP/1.1\r\n\r\n",
      "GET /%zz HTTP/1.1\r\n\r\n",
      "GET /echo HTTP/1.1\r\nno colon\r\n\r\n",
      "POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
      "POST /echo HTTP/1.1\r\nContent-Length: 99999999999999999999999\r\n\r\n",
      "POST /echo HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
      "POST /echo HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      "POST /echo HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\nGET /echo HTTP/1.1\r\n\r\n",
      std::string(kChunked) + "zz\r\n",
      std::string(kChunked) + "1\r\nabc\r\n0\r\n\r\n",
  };
  for (const std::string& request : requests) {
    EXPECT_THAT(server.Ask(request), AllOf(IsError(400, "invalid"), Not(HasSubstr("200 OK"))))
        << request;
  }
  EXPECT_EQ(refusals, requests.size());
  EXPECT_THAT(server.Ask("GET /echo HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200 OK"));
}

TEST(HttpServer, RefusesOversizedRequests) {
  const TestServer server;
  const std::string filler(100 * kKiB, 'a');
  std::string many;
  while (many.size() < 100 * kKiB) many += "A: b\r\n";
  for (const std::string& request :
       {"GET /" + filler, "GET / HTTP/1.1\r\nA: " + filler, "GET / HTTP/1.1\r\n" + many + "\r\n",
        std::string(kChunked) + "1;" + filler}) {
    EXPECT_THAT(server.Ask(request), IsError(431, "too_large")) << request.substr(0, 30);
  }
  EXPECT_THAT(server.Ask("POST /echo HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"),
              IsError(413, "too_large"));
  EXPECT_THAT(server.Ask(std::string(kChunked) + "19000\r\n" + filler), IsError(413, "too_large"));
}

TEST(HttpServer, AnswersAClientThatSendsAllOfARefusedBodyFirst) {
  EXPECT_THAT(TestServer().Ask("POST /echo HTTP/1.1\r\nContent-Length: 16777216\r\n\r\n" +
                               std::string(16 * kMiB, 'a')),
              IsError(413, "too_large"));
}

TEST(HttpServer, InvitesOnlyABodyThatItWants) {
  const TestServer server;
  const std::string head = "POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ";
  const auto socket = server.Connect(head + "2\r\nConnection: close\r\n\r\n");
  ASSERT_TRUE(socket->Fill());
  EXPECT_EQ(socket->buffered(), "HTTP/1.1 100 Continue\r\n\r\n");
  socket->Write("ok");
  EXPECT_THAT(ReadAll(*socket), EndsWith("\r\n\r\nok"));
  EXPECT_THAT(ReadAll(*server.Connect(head + "2000\r\n\r\n")), IsError(413, "too_large"));
}

TEST(HttpServer, AnswersErrorsByTheirKind) {
  const TestServer server;
  const auto answer = [&](ErrorKind kind) {
    return server.Ask(fmt::format("GET /fail/{} HTTP/1.1\r\n\r\n", static_cast<int>(kind)));
  };
  EXPECT_THAT(answer(ErrorKind::kUsage), IsError(400, "invalid"));
  EXPECT_THAT(answer(ErrorKind::kNotFound), IsError(404, "not_found"));
  EXPECT_THAT(answer(ErrorKind::kUnavailable),
              AllOf(IsError(503, "unavailable"), HasSubstr(R"("retryable":true)")));
  EXPECT_THAT(answer(ErrorKind::kDamaged),
              AllOf(IsError(500, "failed"),
                    HasSubstr(R"("message":"a \"name\"\\x0a\\xff","retryable":false}})")));
}

TEST(HttpServer, ServesHeadAndOldClients) {
  const TestServer server;
  EXPECT_THAT(server.Ask("HEAD /describe HTTP/1.1\r\n\r\n"), EndsWith("\r\n\r\n"));
  EXPECT_THAT(ReadAll(*server.Connect("POST /stream HTTP/1.0\r\nContent-Length: 2\r\n\r\nab")),
              EndsWith("Connection: close\r\n\r\nab"));
}

TEST(HttpServer, ClosesWhatStalls) {
  const Duration brief(1000);
  const TestServer server({.header_timeout = brief, .stall_timeout = brief, .idle_timeout = brief});
  const auto silent = server.Connect();
  const auto in_head = server.Connect("GET /echo HTTP/1.1\r\nA");
  const auto in_body = server.Connect("POST /echo HTTP/1.1\r\nContent-Length: 2\r\n\r\na");
  const auto idle = server.Connect("GET /echo HTTP/1.1\r\n\r\n");
  EXPECT_EQ(ReadAll(*silent), "");
  EXPECT_THAT(ReadAll(*in_head), HasSubstr("stalled"));
  EXPECT_THAT(ReadAll(*in_body), HasSubstr("stalled"));
  EXPECT_THAT(ReadAll(*idle), StartsWith("HTTP/1.1 200"));
}

TEST(HttpServer, GivesIdleConnectionsNoThread) {
  const TestServer server;
  std::vector<std::unique_ptr<RawSocket>> sockets(300);
  for (int round = 0; round < 2; ++round) {
    for (std::unique_ptr<RawSocket>& socket : sockets) {
      if (!socket) socket = server.Connect();
      socket->Write("GET /echo HTTP/1.1\r\n\r\n");
      ASSERT_TRUE(socket->Fill());
    }
  }
  while (ListDirectory("/proc/self/task").size() > 100) std::this_thread::sleep_for(Duration(5));
}

TEST(HttpServer, ServesBesideBlockedHandlersAndEndsThemWhenDestroyed) {
  std::vector<std::unique_ptr<RawSocket>> sockets(100);
  {
    const TestServer server;
    for (auto& socket : sockets) socket = server.Connect("GET /hold HTTP/1.1\r\n\r\n");
    while (server.holding < 100) std::this_thread::sleep_for(Duration(5));
    EXPECT_THAT(server.Ask("GET /echo HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 200"));
    sockets.pop_back();
    while (server.holding > 99) std::this_thread::sleep_for(Duration(5));
  }
  for (const auto& socket : sockets) EXPECT_EQ(ReadAll(*socket), "");
}

TEST(HttpServer, NamesAnAddressThatItCannotUse) {
  for (const char* listen : {"7477", "localhost:", "localhost:65536", ":80", "::1:80", "[::1"}) {
    EXPECT_FAILS(kUsage, "HOST:PORT", Server({.listen = listen}));
  }
  const TestServer first;
  EXPECT_FAILS(kFailed, "already in use", Server({.listen = first.url().substr(7)}));
}

}  // namespace
}  // namespace dsec::http

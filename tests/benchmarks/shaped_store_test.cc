#include "benchmarks/stores/shaped_store.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/thread_pool.h"
#include "base/units.h"

namespace dsec {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct Reply {
  std::string head;
  std::string body;
};

class Client {
 public:
  explicit Client(const ShapedStore& store) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(store.port()), {htonl(INADDR_LOOPBACK)}};
    Check(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "cannot connect");
  }

  void Send(const std::string& request, const std::string& range = "") {
    const std::string header = range.empty() ? "" : "RANGE: bytes=" + range + "\r\n";
    WriteAll(socket_.get(), request + " HTTP/1.1\r\n" + header + "\r\n", "the store");
  }

  std::string ReceiveHead() {
    std::string head;
    while (!head.ends_with("\r\n\r\n")) head += Receive(1);
    return head;
  }

  Reply ReceiveReply() {
    const std::string head = ReceiveHead();
    return {head, Receive(std::stoull(head.substr(head.find("Content-Length: ") + 16)))};
  }

  Reply Get(const std::string& path, const std::string& range = "") {
    Send("GET " + path, range);
    return ReceiveReply();
  }

 private:
  std::string Receive(size_t size) {
    std::string bytes(size, '\0');
    if (ReadUpTo(socket_.get(), bytes, "the store") != size) Fail("the store hung up");
    return bytes;
  }

  Fd socket_;
};

class ShapedStoreTest : public testing::Test {
 protected:
  ShapedStoreTest() {
    MakeDirectories(served_);
    WriteFile(served_ / "digits", "0123456789");
  }

  // More than a socket's buffers hold.
  std::string WriteLargeFile() {
    std::string content(24 * kMiB, '\0');
    std::mt19937 random(1);
    for (size_t i = 0; i < content.size(); i += 61) content[i] = static_cast<char>(random());
    WriteFile(served_ / "large", content);
    return content;
  }

  TemporaryDirectory directory_;
  Path served_ = directory_.path() / "served";
};

TEST_F(ShapedStoreTest, ServesRangesOnOneConnectionAndCountsThem) {
  const ShapedStore store(served_, {ParseShape("near")});
  Client client(store);
  const Reply middle = client.Get("/digits", "2-4");
  EXPECT_THAT(middle.head, StartsWith("HTTP/1.1 206"));
  EXPECT_THAT(middle.head, HasSubstr("Content-Range: bytes 2-4/10\r\n"));
  EXPECT_EQ(middle.body, "234");
  EXPECT_EQ(client.Get("/digits", "7-").body, "789");
  EXPECT_EQ(client.Get("/digits", "-2").body, "89");
  EXPECT_EQ(client.Get("/digits", "8-18446744073709551615").body, "89");
  EXPECT_THAT(client.Get("/digits", "10-").head, StartsWith("HTTP/1.1 416"));
  EXPECT_EQ(client.Get("/digits", "5-2").body, "0123456789");
  client.Send("HEAD /digits");
  EXPECT_THAT(client.ReceiveHead(), HasSubstr("Content-Length: 10\r\n"));
  EXPECT_EQ(client.Get("/%64igits?query").body, "0123456789");

  const ShapedStore::Counters counters = store.counters();
  EXPECT_EQ(counters.connections, 1U);
  EXPECT_EQ(counters.requests, 8U);
  EXPECT_EQ(counters.bytes, 30U);
}

TEST_F(ShapedStoreTest, ServesNothingButItsOwnFiles) {
  WriteFile(directory_.path() / "outside", "x");
  const ShapedStore store(served_, {});
  for (const char* path : {"/../outside", "/%2e%2e%2foutside", "/digits%00", "/digits%2", "x"}) {
    EXPECT_THAT(Client(store).Get(path).head, StartsWith("HTTP/1.1 400")) << path;
  }
  for (const char* path : {"/missing", "/", "/digits/below"}) {
    EXPECT_THAT(Client(store).Get(path).head, StartsWith("HTTP/1.1 404")) << path;
  }
  Client writer(store);
  writer.Send("PUT /digits");
  EXPECT_THAT(writer.ReceiveHead(), StartsWith("HTTP/1.1 405"));
}

TEST_F(ShapedStoreTest, LogsRequestsThatWereSentWithoutWaiting) {
  std::vector<ServedRequest> log;
  {
    const ShapedStore store(served_, {.on_request = [&](const auto& one) { log.push_back(one); }});
    Client client(store);
    client.Send("GET /digits", "3-5");
    client.Send("GET /line%0abreak");
    EXPECT_EQ(client.ReceiveReply().body, "345");
    client.ReceiveReply();
  }
  ASSERT_EQ(log.size(), 2U);
  EXPECT_THAT(log[0].ToString(), testing::EndsWith(" 206 GET 3 3 /digits"));
  EXPECT_THAT(log[1].ToString(), testing::EndsWith(R"( 404 GET 0 0 /line\x0abreak)"));
}

TEST_F(ShapedStoreTest, GivesManyClientsTheirOwnBytes) {
  const std::string content = WriteLargeFile();
  const ShapedStore store(served_, {ParseShape("far")});
  constexpr size_t kClients = 200;
  constexpr size_t kLength = 100'001;
  ParallelFor(kClients, kClients, [&](size_t i) {
    const std::string range = fmt::format("{}-{}", i * kLength, (i + 1) * kLength - 1);
    EXPECT_TRUE(Client(store).Get("/large", range).body == content.substr(i * kLength, kLength));
  });
  EXPECT_EQ(store.counters().bytes, kClients * kLength);
}

TEST_F(ShapedStoreTest, ClientsThatStallOrLeaveHoldUpNobody) {
  const std::string content = WriteLargeFile();
  const ShapedStore store(served_, {});
  Client stalled(store);
  stalled.Send("GET /large");
  Client(store).Send("GET /large");
  EXPECT_TRUE(Client(store).Get("/large").body == content);
  EXPECT_TRUE(stalled.ReceiveReply().body == content);
}

TEST(ShapeTest, ParsesLatencyAndBandwidth) {
  const Shape shape = ParseShape("5ms,250M");
  EXPECT_EQ(shape.latency, std::chrono::milliseconds(5));
  EXPECT_EQ(shape.bytes_per_second, 250.0 * kMiB);
  for (const char* bad : {"", "close", "5ms", "5ms,0", "soon,1G", "1ms,1G,2"}) {
    EXPECT_THROW(ParseShape(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace dsec

#include "tests/launcher/http/test_server.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "base/text.h"

namespace dsec::http {
namespace {

ServerOptions OnLoopback(ServerOptions options) {
  if (options.listen.empty()) options.listen = "127.0.0.1:0";
  return options;
}

std::string Describe(const Exchange& exchange) {
  std::string text = exchange.method() + " " + Join(exchange.path(), "|");
  for (const auto& [name, value] : exchange.query()) text += fmt::format(" [{}={}]", name, value);
  return text + " " + exchange.Header("x-note").value_or("none");
}

}  // namespace

TestServer::TestServer(ServerOptions options) : server_(OnLoopback(std::move(options))) {
  server_.Start([this](Exchange& exchange) { Handle(exchange); });
}

void TestServer::Handle(Exchange& exchange) {
  const std::string& route = exchange.path()[0];
  if (route == "echo") {
    exchange.Reply(200, "text/plain", exchange.ReadBody(kKiB));
  } else if (route == "describe") {
    exchange.Reply(200, "text/plain", Describe(exchange));
  } else if (route == "stream") {
    const std::string body = exchange.ReadBody(SIZE_MAX);
    ++whole_bodies;
    exchange.BeginReply(200, "text/plain");
    exchange.Write("");
    for (size_t at = 0; at < body.size(); at += 100'000) exchange.Write(body.substr(at, 100'000));
  } else if (route == "cut") {
    exchange.BeginReply(200, "text/plain");
    exchange.Write("part");
    Fail("the disk failed");
  } else if (route == "upgrade") {
    Connection& connection = exchange.Upgrade("tcp");
    char block[5000];
    while (const size_t count = connection.Read(block)) connection.Write({block, count});
    connection.Write("bye");
  } else if (route == "hold") {
    ++holding;
    while (!exchange.ClientGone()) std::this_thread::sleep_for(Duration(5));
    --holding;
  } else if (route == "fail") {
    Fail(static_cast<ErrorKind>(std::stoi(exchange.path()[1])), "a \"name\"\n\xff");
  } else {
    throw StatusError(404, "no such route");
  }
}

std::unique_ptr<RawSocket> TestServer::Connect(std::string_view bytes) const {
  const Address address = Address::Parse(url().substr(url().rfind('/') + 1));
  auto socket = std::make_unique<RawSocket>(Dial(address));
  socket->Write(bytes);
  return socket;
}

std::string TestServer::Ask(std::string_view bytes) const {
  const std::unique_ptr<RawSocket> socket = Connect(bytes);
  socket->CloseWrite();
  return ReadAll(*socket);
}

std::string ReadAll(Connection& connection) {
  std::string all;
  char block[4096];
  while (const size_t count = connection.Read(block)) all.append(block, count);
  return all;
}

std::string BodyOf(const Client& client, const Request& request) {
  return client.Send(request)->ReadBody(SIZE_MAX);
}

void ExpectFullDuplex(const Client& client) {
  const std::string sent = Noise(16 * kMiB);
  const auto response = client.Send({.target = "/upgrade", .upgrade = "tcp"});
  Connection& connection = response->Upgraded();
  const std::jthread writer([&] {
    connection.Write(sent);
    connection.CloseWrite();
  });
  EXPECT_TRUE(ReadAll(connection) == sent + "bye");
}

std::string Noise(size_t bytes) {
  std::minstd_rand random(bytes);
  std::string noise(std::min<size_t>(bytes, 65'521), '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  while (noise.size() < bytes) noise += noise.substr(0, bytes - noise.size());
  return noise;
}

}  // namespace dsec::http

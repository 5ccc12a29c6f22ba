// A socket, with or without TLS, whose calls block and have timeouts. It is built on Asio.
//
// Asio has timeouts only for asynchronous operations, and its TLS streams need all their operations
// on one thread. So one I/O thread runs the operations of the whole process, and callers wait.
#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <functional>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/units.h"
#include "launcher/http/connection.h"
#include "launcher/http/tls.h"

namespace dsec::http {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
// TCP or Unix.
using Protocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<Protocol, asio::io_context::executor_type>;
using Acceptor = asio::basic_socket_acceptor<Protocol, asio::io_context::executor_type>;

// accept() fails when the process runs out of descriptors. We pause so as not to spin.
constexpr Duration kPauseAfterFailedAccept{100};

// The first call starts the I/O thread.
asio::io_context& IoContext();
// Runs `action` on the I/O thread, and waits for it.
void OnIoThread(const std::function<void()>& action);

// Returns at least one endpoint, or throws kUnavailable.
std::vector<asio::ip::tcp::endpoint> Resolve(const Address& address);
// If the port is 0, it is replaced by the one that the kernel chose.
Acceptor Listen(Address& address);

class Stream final : public Connection, public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(Socket connected);
  // Tries each of the host's addresses. Throws kUnavailable.
  static std::shared_ptr<Stream> Connect(const Address& address, Duration timeout);

  // A client passes the `host` that the server's certificate must match. A server passes none.
  void StartTls(TlsContext& context, const std::string& host = {});
  bool has_tls() const { return tls_.has_value(); }

  // `stall` limits each wait, and `deadline` limits all waits together. Call this and SetWatchdog()
  // only while no other thread reads or writes.
  void SetTimeouts(std::optional<Duration> stall, std::optional<Clock::time_point> deadline = {});
  // `watchdog` is called a few times a second while a call waits. It may throw to give up.
  void SetWatchdog(std::function<void()> watchdog) { watchdog_ = std::move(watchdog); }

  size_t Read(std::span<char> buffer) override;
  void Write(std::string_view bytes) override;
  void CloseWrite() override;
  void Abort() override;

  // Bytes that were received but not yet used. Read() takes these first. Receive() bypasses them.
  boost::beast::flat_buffer& input() { return input_; }
  size_t Receive(asio::mutable_buffer buffer);

  // Whether the peer has stopped sending. It does not block.
  bool PeerClosed();

  // Calls `then` on the I/O thread when data arrives or the stream ends. After `timeout` without
  // either, the connection is aborted, which ends the stream. No thread is blocked meanwhile.
  void WhenReadable(Duration timeout, std::function<void()> then);

 private:
  using Done = std::function<void(const ErrorCode&, size_t bytes)>;

  Stream() : socket_(IoContext()) {}
  void Configure();
  // Calls `start` to begin an operation, and waits for its result. Throws on a timeout.
  size_t Await(const std::function<void(Done)>& start, ErrorCode& code);
  void RequireSuccess(const ErrorCode& code);

  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  boost::beast::flat_buffer input_;
  asio::steady_timer idle_timer_{IoContext()};
  std::optional<Duration> stall_;
  std::optional<Clock::time_point> deadline_;
  std::function<void()> watchdog_;
};

}  // namespace dsec::http

#include "launcher/http/stream.h"

#include <netinet/tcp.h>
#include <poll.h>

#include <boost/asio/post.hpp>
#include <future>
#include <thread>

#include <boost/asio/use_future.hpp>
#include "base/signals.h"

namespace dsec::http {
namespace {

using Tcp = asio::ip::tcp;

constexpr Duration kWatchdogInterval{250};
// With these, a peer whose machine has vanished is noticed after about a minute.
constexpr std::pair<int, int> kTcpOptions[] = {
    {TCP_NODELAY, 1}, {TCP_KEEPIDLE, 30}, {TCP_KEEPINTVL, 10}, {TCP_KEEPCNT, 3}};

}  // namespace

asio::io_context& IoContext() {
  // It is never destroyed, since its thread runs until the process ends.
  static asio::io_context* const context = [] {
    auto* made = new asio::io_context(1);
    const Cleanup unblock = BlockSignals();
    std::thread([made] {
      const auto keep_running = asio::make_work_guard(*made);
      while (true) BestEffort([made] { made->run(); });
    }).detach();
    return made;
  }();
  return *context;
}

void OnIoThread(const std::function<void()>& action) {
  asio::post(IoContext(), asio::use_future(action)).get();
}

std::vector<Tcp::endpoint> Resolve(const Address& address) {
  ErrorCode code;
  const auto found = Tcp::resolver(IoContext())
                         .resolve(address.host, std::to_string(address.port),
                                  Tcp::resolver::numeric_service, code);
  if (code)
    Fail(ErrorKind::kUnavailable, "cannot find the host {}: {}", address.host, code.message());
  return {found.begin(), found.end()};
}

Acceptor Listen(Address& address) {
  try {
    Tcp::acceptor acceptor(IoContext(), Resolve(address).front());
    const Tcp::endpoint bound = acceptor.local_endpoint();
    address.port = bound.port();
    return {IoContext(), Protocol(bound.protocol()), acceptor.release()};
  } catch (const boost::system::system_error& error) {
    throw SystemError(error.code().value(), "cannot listen on " + address.ToString());
  }
}

Stream::Stream(Socket connected) : socket_(std::move(connected)) { Configure(); }

void Stream::Configure() {
  socket_.non_blocking(true);
  socket_.set_option(Socket::keep_alive(true));
  // Ignore failures: a Unix socket refuses these options, and does not need them.
  for (const auto& [option, value] : kTcpOptions)
    setsockopt(socket_.native_handle(), IPPROTO_TCP, option, &value, sizeof value);
}

std::shared_ptr<Stream> Stream::Connect(const Address& address, Duration timeout) {
  ErrorCode code;
  for (const Tcp::endpoint& endpoint : Resolve(address)) {
    std::shared_ptr<Stream> stream(new Stream);
    stream->SetTimeouts(timeout);
    const auto start = [&](const Done& done) {
      stream->socket_.async_connect(endpoint, [done](const ErrorCode& result) { done(result, 0); });
    };
    if (!BestEffort([&] { stream->Await(start, code); })) code = asio::error::timed_out;
    if (code) continue;
    stream->Configure();
    return stream;
  }
  throw Error(ErrorKind::kUnavailable, code.message(), code.value());
}

size_t Stream::Await(const std::function<void(Done)>& start, ErrorCode& code) {
  const auto promise = std::make_shared<std::promise<std::pair<ErrorCode, size_t>>>();
  auto result = promise->get_future();
  asio::post(IoContext(), [&start, promise] {
    start([promise](const ErrorCode& error, size_t bytes) { promise->set_value({error, bytes}); });
  });
  // The operation uses our caller's buffer, so it must end before we throw. We cancel repeatedly,
  // because a TLS operation has several steps, and a cancellation between two of them is lost.
  Cleanup cancel([&] {
    while (result.wait_for(Duration(0)) != std::future_status::ready)
      OnIoThread([this] { socket_.cancel(); });
  });
  Clock::time_point until = deadline_.value_or(Clock::time_point::max());
  if (stall_) until = std::min(until, Clock::now() + *stall_);
  while (result.wait_until(watchdog_ ? std::min(until, Clock::now() + kWatchdogInterval) : until) !=
         std::future_status::ready) {
    if (Clock::now() >= until)
      throw Error(ErrorKind::kUnavailable, "the connection stalled", ETIMEDOUT);
    if (watchdog_) watchdog_();
  }
  cancel.Cancel();
  size_t bytes = 0;
  std::tie(code, bytes) = result.get();
  return bytes;
}

void Stream::RequireSuccess(const ErrorCode& code) {
  if (!code) return;
  if (code.category() != asio::error::get_ssl_category())
    Fail(ErrorKind::kUnavailable, "the connection broke: {}", code.message());
  if (const long verdict = SSL_get_verify_result(tls_->native_handle()); verdict != X509_V_OK) {
    Fail("its certificate is not trusted: {}; check the host's name and the CA file",
         X509_verify_cert_error_string(verdict));
  }
  Fail("TLS failed: {}", code.message());
}

void Stream::StartTls(TlsContext& context, const std::string& host) {
  SSL* const session = tls_.emplace(socket_, context).native_handle();
  if (!host.empty() && X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) != 1 &&
      (SSL_set1_host(session, host.c_str()) != 1 ||
       SSL_set_tlsext_host_name(session, host.c_str()) != 1)) {
    Fail("TLS cannot check the host name {}", host);
  }
  const auto role = host.empty() ? asio::ssl::stream_base::server : asio::ssl::stream_base::client;
  ErrorCode code;
  Await(
      [&](const Done& done) {
        tls_->async_handshake(role, [done](const ErrorCode& result) { done(result, 0); });
      },
      code);
  RequireSuccess(code);
}

void Stream::SetTimeouts(std::optional<Duration> stall, std::optional<Clock::time_point> deadline) {
  stall_ = stall;
  deadline_ = deadline;
}

size_t Stream::Receive(asio::mutable_buffer buffer) {
  // Without TLS, bytes that have arrived can be taken at once, with no help from the I/O thread.
  ErrorCode code = asio::error::would_block;
  size_t count = tls_ ? 0 : socket_.read_some(buffer, code);
  if (code == asio::error::would_block) {
    count = Await(
        [&](const Done& done) {
          tls_ ? tls_->async_read_some(buffer, Done(done))
               : socket_.async_read_some(buffer, Done(done));
        },
        code);
  }
  // Many peers close without TLS's close_notify. HTTP's framing shows whether a message was cut.
  if (code != asio::error::eof && code != asio::ssl::error::stream_truncated) RequireSuccess(code);
  return count;
}

size_t Stream::Read(std::span<char> buffer) {
  const asio::mutable_buffer room(buffer.data(), buffer.size());
  if (input_.size() == 0) return Receive(room);
  const size_t count = asio::buffer_copy(room, input_.data());
  input_.consume(count);
  return count;
}

void Stream::Write(std::string_view bytes) {
  for (asio::const_buffer rest(bytes.data(), bytes.size()); rest.size() > 0;) {
    ErrorCode code = asio::error::would_block;
    if (!tls_) rest += socket_.write_some(rest, code);
    if (code == asio::error::would_block) {
      rest += Await(
          [&](const Done& done) {
            tls_ ? tls_->async_write_some(rest, Done(done))
                 : socket_.async_write_some(rest, Done(done));
          },
          code);
    }
    RequireSuccess(code);
  }
}

void Stream::CloseWrite() {
  ErrorCode ignored;
  const auto send_notice = [this](const Done& done) {
    // Asio would also wait for the peer's close_notify, which would end our reading. So we pretend
    // that it has already arrived.
    SSL* const session = tls_->native_handle();
    const int before = SSL_get_shutdown(session);
    SSL_set_shutdown(session, before | SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown([done](const ErrorCode& result) { done(result, 0); });
    SSL_set_shutdown(session, before | SSL_SENT_SHUTDOWN);
  };
  if (tls_) Await(send_notice, ignored);
  std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
}

void Stream::Abort() {
  ErrorCode ignored;
  std::ignore = socket_.shutdown(Socket::shutdown_both, ignored);
}

bool Stream::PeerClosed() {
  pollfd closed{socket_.native_handle(), POLLRDHUP};
  return poll(&closed, 1, 0) > 0;
}

void Stream::WhenReadable(Duration timeout, std::function<void()> then) {
  input_.shrink_to_fit();
  asio::post(IoContext(), [this, self = shared_from_this(), timeout, then = std::move(then)] {
    idle_timer_.expires_after(timeout);
    idle_timer_.async_wait([self](const ErrorCode& cancelled) {
      if (!cancelled) self->Abort();
    });
    const Done done = [this, self, then](const ErrorCode& /*seen_again_by_the_reader*/,
                                         size_t bytes) {
      idle_timer_.cancel();
      input_.commit(bytes);
      then();
    };
    // TLS may have buffered data that the socket no longer shows, so we have to try a read.
    if (tls_) return tls_->async_read_some(input_.prepare(1), Done(done));
    socket_.async_wait(Socket::wait_read, [done](const ErrorCode& code) { done(code, 0); });
  });
}

}  // namespace dsec::http

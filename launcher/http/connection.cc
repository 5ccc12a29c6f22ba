#include "launcher/http/connection.h"

#include <boost/asio/ip/udp.hpp>
#include <thread>

#include "base/thread_pool.h"
#include "launcher/http/stream.h"

namespace dsec::http {
namespace {

// This is more connections than the usual descriptor limit allows, so none has to wait.
constexpr size_t kMaxTcpConnections = 1024;

void Copy(Connection& from, Connection& to) {
  const bool whole = BestEffort([&] {
    char block[64 * kKiB];
    while (const size_t count = from.Read(block)) to.Write({block, count});
    to.CloseWrite();
  });
  if (whole) return;
  from.Abort();
  to.Abort();
}

}  // namespace

void Relay(Connection& one, Connection& other) {
  const std::jthread back([&] { Copy(other, one); });
  Copy(one, other);
}

void ServeTcp(Address address, const std::function<void(const Address&)>& on_listening,
              const std::function<void(Connection&)>& serve) {
  Acceptor acceptor = Listen(address);
  on_listening(address);
  for (ThreadPool threads(kMaxTcpConnections);;) {
    ErrorCode code;
    Socket accepted = acceptor.accept(code);
    if (code) {
      std::this_thread::sleep_for(kPauseAfterFailedAccept);
    } else {
      threads.Run(
          [&serve, stream = std::make_shared<Stream>(std::move(accepted))] { serve(*stream); });
    }
  }
}

std::string OwnHostTowards(const Address& address) {
  asio::ip::udp::socket probe(IoContext());
  ErrorCode code;
  if (probe.connect({Resolve(address).front().address(), address.port}, code))
    Fail("there is no route to {}: {}", address.host, code.message());
  return probe.local_endpoint().address().to_string();
}

}  // namespace dsec::http

#include "launcher/http/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "launcher/http/socket.h"

namespace dsec::http {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressList Resolve(const Address& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int result =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (result != 0) {
    Fail(ErrorKind::kUnavailable, "cannot find the host {}: {}", address.host,
         gai_strerror(result));
  }
  return {found, freeaddrinfo};
}

Fd NewSocket(const addrinfo& entry) {
  return Fd(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// Returns 0, or the errno.
int Connect(int socket, const addrinfo& entry, Duration timeout) {
  if (connect(socket, entry.ai_addr, entry.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  if (!AwaitEvents(socket, POLLOUT, Clock::now() + timeout)) return ETIMEDOUT;
  int error_number = 0;
  socklen_t size = sizeof error_number;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error_number, &size) < 0 ? errno : error_number;
}

bool IsHostCharacter(unsigned char c) {
  return std::isalnum(c) != 0 ||
         std::string_view(".-_:%").find(static_cast<char>(c)) != std::string_view::npos;
}

}  // namespace

Address Address::Parse(std::string_view text, std::optional<uint16_t> default_port) {
  const bool bracketed = text.starts_with('[');
  const size_t colon = text.find(':', bracketed ? text.find(']') : 0);
  std::string_view host = text.substr(0, colon);
  if (bracketed && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  std::optional<uint16_t> port = default_port;
  if (colon != std::string_view::npos) {
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + colon + 1, last, port.emplace());
    if (error != std::errc() || end != last) port.reset();
  }
  if (!port || host.empty() || !std::ranges::all_of(host, IsHostCharacter)) {
    Fail(ErrorKind::kUsage, "\"{}\" is not an address; write HOST:PORT, such as 127.0.0.1:7477",
         Printable(text));
  }
  return {std::string(host), *port};
}

std::string Address::ToString() const {
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

Fd ListenOn(Address& address) {
  const AddressList found = Resolve(address);
  Fd listener = NewSocket(*found);
  const int on = 1;
  sockaddr_in6 bound{};  // Both families keep the port in the same place.
  socklen_t size = sizeof bound;
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) < 0 ||
      listen(listener.get(), SOMAXCONN) < 0 ||
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) < 0) {
    FailErrno("cannot listen on {}", address.ToString());
  }
  address.port = ntohs(bound.sin6_port);
  return listener;
}

std::string OwnHostTowards(const Address& address) {
  const AddressList found = Resolve(address);
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  char host[NI_MAXHOST];
  if (!probe || connect(probe.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&own), &size) != 0 ||
      getnameinfo(reinterpret_cast<sockaddr*>(&own), size, host, sizeof host, nullptr, 0,
                  NI_NUMERICHOST) != 0) {
    FailErrno("there is no way to {}", address.host);
  }
  return host;
}

Fd Dial(const Address& address, Duration timeout) {
  const AddressList found = Resolve(address);
  int error_number = 0;
  for (const addrinfo* entry = found.get(); entry != nullptr; entry = entry->ai_next) {
    Fd socket = NewSocket(*entry);
    error_number = socket ? Connect(socket.get(), *entry, timeout) : errno;
    if (error_number == 0) return socket;
  }
  throw Error(ErrorKind::kUnavailable, std::generic_category().message(error_number), error_number);
}

}  // namespace dsec::http

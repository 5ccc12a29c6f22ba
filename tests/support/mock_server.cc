#include "tests/support/mock_server.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "base/error.h"

namespace dsec {

MockServer::MockServer(Handler handler, const Path& unix_socket)
    : handler_(std::move(handler)),
      listener_(socket(unix_socket.empty() ? AF_INET : AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  if (unix_socket.empty()) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    Check(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size), "cannot bind");
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    host_ = fmt::format("127.0.0.1:{}", ntohs(address.sin_port));
  } else {
    sockaddr_un address{.sun_family = AF_UNIX};
    unix_socket.string().copy(address.sun_path, sizeof address.sun_path - 1);
    Check(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address),
          "cannot bind");
  }
  Check(listen(listener_.get(), SOMAXCONN), "cannot listen");
  thread_ = std::jthread([this] {
    while (const Fd connection{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      Serve(connection);
    }
  });
}

MockServer::~MockServer() { shutdown(listener_.get(), SHUT_RDWR); }

void MockServer::Serve(const Fd& connection) {
  std::string request;
  for (char byte = 0; !request.ends_with("\r\n\r\n"); request += byte) {
    if (recv(connection.get(), &byte, 1, 0) != 1) return;
  }
  if (const size_t at = request.find("Content-Length:"); at != std::string::npos) {
    std::string body(std::stoul(request.substr(request.find(':', at) + 1)), '\0');
    ReadUpTo(connection.get(), body, "a request");
    request += body;
  }
  std::unique_lock lock(mutex_);
  requests_.push_back(request);
  lock.unlock();
  const std::string reply = handler_(request);
  send(connection.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

int MockServer::Count(const std::string& words) {
  const std::scoped_lock lock(mutex_);
  return static_cast<int>(std::ranges::count_if(requests_, [&](const std::string& request) {
    return request.find(words) != std::string::npos;
  }));
}

std::string Reply(int status, const std::string& body, const std::string& headers) {
  return fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}",
                     status, body.size(), headers, body);
}

}  // namespace dsec

#include "base/socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"

namespace dsec {
namespace {

constexpr uint32_t kMaxMessageBytes = 64 << 20;

struct alignas(cmsghdr) ControlBuffer {
  char bytes[CMSG_SPACE(sizeof(int) * kMaxDescriptorsInMessage)] = {};
};

// A socket address holds only 107 bytes, so the address names the socket's directory by its
// descriptor.
sockaddr_un AddressIn(const Fd& directory, const Path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (PathOfFd(directory.get()) / path.filename())
      .native()
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Fd NewSocket() {
  return Fd(Check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket"));
}

[[noreturn]] void FailPeerGone() { Fail(ErrorKind::kUnavailable, "the other process went away"); }

// Calls `transfer` until `size` bytes are done. `transfer` is a send or a recv, and receives the
// number of bytes done so far.
template <typename Transfer>
void TransferRest(size_t done, size_t size, const Transfer& transfer) {
  while (done < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(transfer(done));
    if (count <= 0) FailPeerGone();
    done += count;
  }
}

}  // namespace

Fd ListenAt(const Path& path) {
  const Fd directory = Open(path.parent_path(), O_PATH | O_DIRECTORY);
  const sockaddr_un address = AddressIn(directory, path);
  Fd listener = NewSocket();
  unlink(path.c_str());
  Check(bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
        "cannot make the socket {}", path.native());
  Check(listen(listener.get(), SOMAXCONN), "cannot listen on {}", path.native());
  return listener;
}

Fd ConnectTo(const Path& path) {
  const Fd directory(open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (directory) {
    const sockaddr_un address = AddressIn(directory, path);
    Fd client = NewSocket();
    if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
      return client;
    }
  }
  if (errno == ENOENT || errno == ECONNREFUSED) return {};
  FailErrno("cannot connect to {}", path.native());
}

std::pair<Fd, Fd> MakeSocketPair() {
  int ends[2];
  Check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "cannot make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

void SendBytes(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
  if (descriptors.size() > kMaxDescriptorsInMessage) {
    Fail("a message with {} descriptors is too large", descriptors.size());
  }
  iovec vector{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{.msg_iov = &vector, .msg_iovlen = 1};
  ControlBuffer control;
  if (!descriptors.empty()) {
    const size_t size = descriptors.size() * sizeof(int);
    header.msg_control = control.bytes;
    header.msg_controllen = CMSG_SPACE(size);
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  }
  const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));
  if (sent < 0 && (errno == EPIPE || errno == ECONNRESET)) FailPeerGone();
  TransferRest(Check(sent, "cannot send a message"), bytes.size(), [&](size_t done) {
    return send(socket, bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL);
  });
}

void SendMessage(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
  if (bytes.size() > kMaxMessageBytes) Fail("a message of {} bytes is too large", bytes.size());
  const auto length = static_cast<uint32_t>(bytes.size());
  SendBytes(socket,
            std::string(reinterpret_cast<const char*>(&length), sizeof length).append(bytes),
            descriptors);
}

std::optional<Message> ReceiveMessage(int socket) {
  uint32_t length = 0;
  iovec vector{&length, sizeof length};
  ControlBuffer control;
  msghdr header{.msg_iov = &vector,
                .msg_iovlen = 1,
                .msg_control = control.bytes,
                .msg_controllen = sizeof control.bytes};
  const ssize_t count =
      TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC | MSG_WAITALL));
  if (count == 0 || (count < 0 && errno == ECONNRESET)) return std::nullopt;
  Check(count, "cannot receive a message");

  Message message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights && rights->cmsg_type == SCM_RIGHTS) {
    std::vector<int> descriptors((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(descriptors.data(), CMSG_DATA(rights), descriptors.size() * sizeof(int));
    for (const int fd : descriptors) message.descriptors.emplace_back(fd);
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0) throw SystemError(EMFILE, "cannot receive descriptors");
  if (count != sizeof length) FailPeerGone();
  if (length > kMaxMessageBytes) Fail("a message of {} bytes is too large", length);
  message.bytes.resize(length);
  TransferRest(0, length, [&](size_t done) {
    return recv(socket, message.bytes.data() + done, length - done, 0);
  });
  return message;
}

}  // namespace dsec

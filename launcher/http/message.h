// HTTP/1.1 messages on a socket, for both the server and the client.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/http/socket.h"

namespace dsec::http {

constexpr size_t kMaxHeadBytes = 64 * kKiB;

struct Head {
  // The first of that name, in any case.
  std::optional<std::string> Find(std::string_view name) const;

  std::string method;  // Of a request, as is the target.
  std::string target;
  int status = 0;  // Of a response.
  bool http_1_1 = true;
  std::vector<std::pair<std::string, std::string>> fields;
};

// Reads one message, and leaves what follows it in the socket. One that is cut short is
// kUnavailable, and a malformed one is kDamaged, with EMSGSIZE if its head is too long.
class MessageReader {
 public:
  static std::unique_ptr<MessageReader> ForRequest(Socket& socket);
  // The response to HEAD has no body, whatever it says.
  static std::unique_ptr<MessageReader> ForResponse(Socket& socket, bool to_head);
  virtual ~MessageReader() = default;

  // Comes before all below. Returns false if the peer closed without a byte.
  virtual bool ReadHead() = 0;
  virtual const Head& head() const = 0;
  // The next part of the body, or 0 at its end.
  virtual size_t Read(std::span<char> buffer) = 0;
  // How much of the body is to come, if that is known.
  virtual std::optional<uint64_t> remaining() const = 0;
  // Whether the peer lets another message follow.
  virtual bool keep_alive() const = 0;

  // The rest of the body, or nothing if that is longer than `limit`.
  std::optional<std::string> ReadRest(size_t limit);
};

// Writes nothing for an empty part, since that would end the body.
void WriteChunk(Socket& socket, std::string_view part);
void WriteLastChunk(Socket& socket);

// "NAME: VALUE" and a line's end. A control character in either is a usage error.
std::string FormatField(std::string_view name, std::string_view value);
std::string_view ReasonPhrase(int status);
bool EqualIgnoringCase(std::string_view one, std::string_view other);

}  // namespace dsec::http

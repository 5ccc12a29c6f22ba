// HTTP/1.1 messages on a stream, parsed and formatted by Beast, for both the server and the client.
#pragma once

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <optional>
#include <string>

#include "launcher/http/stream.h"

namespace dsec::http {

namespace beast = boost::beast;

// Reads one message, and leaves what follows it in the stream. A malformed message throws
// kDamaged, with EMSGSIZE if its head is too long. A response that is cut short throws
// kUnavailable.
template <bool kIsRequest>
class MessageReader {
 public:
  // Set `no_body` for a response to HEAD, which has no body whatever its headers say.
  explicit MessageReader(Stream& stream, bool no_body = false);

  // Call this first. Returns false if the peer closed without sending a byte.
  bool ReadHead();
  const beast::http::header<kIsRequest>& head() const { return parser_.get(); }
  std::optional<std::string> Header(std::string_view name) const;
  // Whether the peer allows another message on this connection.
  bool keep_alive() const { return parser_.keep_alive(); }

  // Returns the next part of the body, or 0 at its end.
  size_t Read(std::span<char> buffer);
  // Returns the rest of the body, or nothing if that is longer than `limit`.
  std::optional<std::string> ReadRest(size_t limit);
  // How much of the body is still to come, if that is known.
  std::optional<uint64_t> remaining() const;

 private:
  bool ParseMore();

  Stream& stream_;
  beast::http::parser<kIsRequest, beast::http::buffer_body> parser_;
};

// Adds a header. A control character in its name or value is a usage error.
void AddField(beast::http::fields& fields, std::string_view name, std::string_view value);

// Writes a head, and then `body` as it is.
template <bool kIsRequest>
void WriteMessage(Stream& stream, const beast::http::header<kIsRequest>& head,
                  std::string_view body = {});

// Writes one part of a chunked body. An empty part is left out, since it would end the body.
void WriteChunk(Stream& stream, std::string_view part);
void WriteLastChunk(Stream& stream);

}  // namespace dsec::http

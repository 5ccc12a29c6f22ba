#include "launcher/http/message.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "base/text.h"

namespace dsec::http {
namespace {

constexpr size_t kMaxHeadBytes = 64 * kKiB;
constexpr size_t kHeadBlockBytes = 4 * kKiB;
constexpr size_t kBodyBlockBytes = 64 * kKiB;

// Adapts a Stream for Beast to read from. Beast's own header limit restarts with each piece that
// arrives, so this class limits how much may be read before the parser makes progress.
struct BoundedSource {
  template <typename Buffers>
  size_t read_some(const Buffers& buffers, ErrorCode& code) {
    if (total >= kMaxHeadBytes) {
      code = beast::http::error::header_limit;
      return 0;
    }
    const size_t count = stream.Receive(*asio::buffer_sequence_begin(buffers));
    total += count;
    code = count == 0 ? asio::error::eof : ErrorCode();
    return count;
  }
  template <typename Buffers>
  size_t read_some(const Buffers& buffers);

  Stream& stream;
  size_t total = 0;
};

}  // namespace

template <bool kIsRequest>
MessageReader<kIsRequest>::MessageReader(Stream& stream, bool no_body) : stream_(stream) {
  parser_.header_limit(kMaxHeadBytes);
  parser_.body_limit(boost::none);
  parser_.skip(no_body);
}

// Returns false if the stream ended before the message began.
template <bool kIsRequest>
bool MessageReader<kIsRequest>::ParseMore() {
  // Beast reads as much as the buffer has room for.
  stream_.input().reserve(parser_.is_header_done() ? kBodyBlockBytes : kHeadBlockBytes);
  BoundedSource source{stream_};
  ErrorCode code;
  beast::http::read_some(source, stream_.input(), parser_, code);
  if (!code || code == beast::http::error::need_buffer) return true;
  if (code == beast::http::error::end_of_stream) return false;
  if (code == beast::http::error::header_limit)
    throw Error(ErrorKind::kDamaged, "the headers are over " + FormatSize(kMaxHeadBytes), EMSGSIZE);
  if (code == beast::http::error::partial_message) {
    // A truncated request gets 400, not 503. A client that only stopped sending still receives the
    // answer, and must not retry the same request.
    Fail(kIsRequest ? ErrorKind::kDamaged : ErrorKind::kUnavailable,
         "the connection closed in the middle of a message");
  }
  Fail(ErrorKind::kDamaged, "this is not valid HTTP/1.1: {}", code.message());
}

template <bool kIsRequest>
bool MessageReader<kIsRequest>::ReadHead() {
  while (!parser_.is_header_done()) {
    if (!ParseMore()) return false;
  }
  // Refuse other encodings, because the parser would mistake such a body for the next request.
  if (!beast::iequals(Header("Transfer-Encoding").value_or("chunked"), "chunked"))
    Fail(ErrorKind::kDamaged, "the only Transfer-Encoding that is understood is chunked");
  return true;
}

template <bool kIsRequest>
std::optional<std::string> MessageReader<kIsRequest>::Header(std::string_view name) const {
  const auto [first, last] = head().equal_range(name);
  return first == last ? std::nullopt : std::optional<std::string>(first->value());
}

template <bool kIsRequest>
size_t MessageReader<kIsRequest>::Read(std::span<char> buffer) {
  auto& room = parser_.get().body();
  room.data = buffer.data();
  room.size = buffer.size();
  while (!parser_.is_done() && room.size > 0 && room.size == buffer.size()) ParseMore();
  return buffer.size() - room.size;
}

template <bool kIsRequest>
std::optional<std::string> MessageReader<kIsRequest>::ReadRest(size_t limit) {
  if (remaining().value_or(0) > limit) return std::nullopt;
  std::string body;
  char block[16 * kKiB];
  while (const size_t count = Read(block)) {
    if (count > limit - body.size()) return std::nullopt;
    body.append(block, count);
  }
  return body;
}

template <bool kIsRequest>
std::optional<uint64_t> MessageReader<kIsRequest>::remaining() const {
  if (parser_.is_done()) return 0;
  if (!parser_.is_header_done() || !parser_.content_length()) return std::nullopt;
  return parser_.content_length_remaining().value_or(0);
}

void AddField(beast::http::fields& fields, std::string_view name, std::string_view value) {
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t'; };
  if (std::ranges::any_of(name, is_control) || std::ranges::any_of(value, is_control))
    Fail(ErrorKind::kUsage, "the header {} has a control character", Printable(name));
  fields.insert(name, value);
}

template <bool kIsRequest>
void WriteMessage(Stream& stream, const beast::http::header<kIsRequest>& head,
                  std::string_view body) {
  std::ostringstream text;
  text << head;
  // Send a small body in the same packet as the head. A large one is not worth copying.
  if (body.size() <= kBodyBlockBytes) text << std::exchange(body, {});
  stream.Write(text.view());
  stream.Write(body);
}

void WriteChunk(Stream& stream, std::string_view part) {
  if (part.empty()) return;
  stream.Write(beast::buffers_to_string(beast::http::make_chunk(asio::buffer(part))));
}

void WriteLastChunk(Stream& stream) {
  stream.Write(beast::buffers_to_string(beast::http::make_chunk_last()));
}

template class MessageReader<true>;
template class MessageReader<false>;
template void WriteMessage(Stream&, const beast::http::header<true>&, std::string_view);
template void WriteMessage(Stream&, const beast::http::header<false>&, std::string_view);

}  // namespace dsec::http

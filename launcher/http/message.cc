#include "launcher/http/message.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>

#include "base/error.h"
#include "base/text.h"

namespace dsec::http {
namespace {

namespace beast = boost::beast;
using Code = beast::error_code;
using Text = beast::string_view;

std::string ToString(Text text) { return {text.data(), text.size()}; }

template <bool kIsRequest>
class Reader final : public MessageReader, private beast::http::basic_parser<kIsRequest> {
  using Parser = beast::http::basic_parser<kIsRequest>;

 public:
  Reader(Socket& socket, bool no_body) : socket_(socket) {
    Parser::header_limit(kMaxHeadBytes);
    Parser::body_limit(UINT64_MAX);
    Parser::skip(no_body);
  }

  bool ReadHead() override {
    if (socket_.buffered().empty() && !socket_.Fill()) return false;
    // The parser's own limit starts anew with each piece that arrives.
    for (size_t total = 0; !Parser::is_header_done();) {
      total += Step();
      if (total > kMaxHeadBytes) FailTooLong();
    }
    // The parser would take such a body for the next request.
    if (const auto coding = head_.Find("Transfer-Encoding");
        coding && !EqualIgnoringCase(*coding, "chunked")) {
      Fail(ErrorKind::kDamaged, "the only Transfer-Encoding that is understood is chunked");
    }
    return true;
  }

  const Head& head() const override { return head_; }

  size_t Read(std::span<char> buffer) override {
    room_ = buffer;
    while (!Parser::is_done() && !room_.empty() && room_.size() == buffer.size()) Step();
    return buffer.size() - room_.size();
  }

  std::optional<uint64_t> remaining() const override {
    if (Parser::is_done()) return 0;
    if (const auto bytes = Parser::content_length_remaining()) return *bytes;
    return std::nullopt;
  }

  bool keep_alive() const override { return Parser::keep_alive(); }

 private:
  [[noreturn]] static void FailTooLong() {
    throw Error(ErrorKind::kDamaged, "the headers are over " + FormatSize(kMaxHeadBytes), EMSGSIZE);
  }

  // Parses what has arrived, or waits for more. Returns how many bytes it used.
  size_t Step() {
    size_t used = 0;
    if (const std::string_view input = socket_.buffered(); !input.empty()) {
      Code code;
      used = Parser::put(boost::asio::const_buffer(input.data(), input.size()), code);
      socket_.Consume(used);
      if (!code) return used;
      if (code == beast::http::error::header_limit) FailTooLong();
      if (code != beast::http::error::need_more) {
        Fail(ErrorKind::kDamaged, "this is not valid HTTP/1.1: {}", code.message());
      }
      if (used > 0) return used;
      if (input.size() > kMaxHeadBytes) FailTooLong();
    }
    if (!socket_.Fill()) {
      Code code;
      Parser::put_eof(code);
      // A client that only stopped sending still hears the answer, and must not try the same again.
      if (code) {
        Fail(kIsRequest ? ErrorKind::kDamaged : ErrorKind::kUnavailable,
             "the connection closed in the middle of a message");
      }
    }
    return used;
  }

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       Code& /*code*/) override {
    head_.method = ToString(method);
    head_.target = ToString(target);
    head_.http_1_1 = version == 11;
  }
  void on_response_impl(int status, Text /*reason*/, int /*version*/, Code& /*code*/) override {
    head_.status = status;
  }
  void on_field_impl(beast::http::field /*field*/, Text name, Text value, Code& /*code*/) override {
    if (!Parser::is_header_done()) head_.fields.emplace_back(ToString(name), ToString(value));
  }
  size_t on_body_impl(Text bytes, Code& /*code*/) override {
    const size_t count = bytes.copy(room_.data(), room_.size());
    room_ = room_.subspan(count);
    return count;
  }
  size_t on_chunk_body_impl(uint64_t /*remaining*/, Text bytes, Code& code) override {
    return on_body_impl(bytes, code);
  }
  void on_header_impl(Code& /*code*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*size*/, Code& /*code*/) override {}
  void on_chunk_header_impl(uint64_t /*size*/, Text /*extensions*/, Code& /*code*/) override {}
  void on_finish_impl(Code& /*code*/) override {}

  Socket& socket_;
  Head head_;
  std::span<char> room_;  // What is left of the buffer that Read() was given.
};

}  // namespace

std::optional<std::string> Head::Find(std::string_view name) const {
  for (const auto& [field, value] : fields) {
    if (EqualIgnoringCase(field, name)) return value;
  }
  return std::nullopt;
}

std::unique_ptr<MessageReader> MessageReader::ForRequest(Socket& socket) {
  return std::make_unique<Reader<true>>(socket, false);
}

std::unique_ptr<MessageReader> MessageReader::ForResponse(Socket& socket, bool to_head) {
  return std::make_unique<Reader<false>>(socket, to_head);
}

std::optional<std::string> MessageReader::ReadRest(size_t limit) {
  if (remaining().value_or(0) > limit) return std::nullopt;
  std::string body;
  char block[16 * kKiB];
  while (const size_t count = Read(block)) {
    if (count > limit - body.size()) return std::nullopt;
    body.append(block, count);
  }
  return body;
}

void WriteChunk(Socket& socket, std::string_view part) {
  if (!part.empty()) socket.Write(fmt::format("{:x}\r\n", part.size()).append(part).append("\r\n"));
}

void WriteLastChunk(Socket& socket) { socket.Write("0\r\n\r\n"); }

std::string FormatField(std::string_view name, std::string_view value) {
  const std::string line = fmt::format("{}: {}", name, value);
  if (std::ranges::any_of(line, [](unsigned char c) { return c < ' ' && c != '\t'; })) {
    Fail(ErrorKind::kUsage, "the header {} has a control character", Printable(name));
  }
  return line + "\r\n";
}

std::string_view ReasonPhrase(int status) {
  const Text phrase = beast::http::obsolete_reason(beast::http::int_to_status(status));
  return {phrase.data(), phrase.size()};
}

bool EqualIgnoringCase(std::string_view one, std::string_view other) {
  return beast::iequals(Text(one.data(), one.size()), Text(other.data(), other.size()));
}

}  // namespace dsec::http

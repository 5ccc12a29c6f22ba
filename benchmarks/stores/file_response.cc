#include "benchmarks/stores/file_response.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/text.h"

namespace dsec {
namespace {

std::optional<uint64_t> Number(std::string_view text, int base = 10) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Returns nothing for a target that is malformed or climbs out of the directory.
std::optional<std::string> PathOf(std::string_view target) {
  target = target.substr(0, target.find('?'));
  std::string path;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] != '%') {
      path += target[i];
      continue;
    }
    const auto byte = Number(target.substr(i + 1, 2), 16);
    if (!byte || i + 2 >= target.size()) return std::nullopt;
    path += static_cast<char>(*byte);
    i += 2;
  }
  const bool climbs = std::ranges::count(Split(path, '/'), "..") != 0;
  if (!path.starts_with('/') || climbs || path.find('\0') != std::string::npos) return std::nullopt;
  return path;
}

// The value of a header, in lower case.
std::string Header(std::string_view request, std::string_view name) {
  for (const std::string_view original : Split(request, '\n')) {
    std::string line(original);
    for (char& letter : line) letter = static_cast<char>(std::tolower(letter & 0xff));
    if (line.starts_with(name) && line[name.size()] == ':') {
      return std::string(Trim(line.substr(name.size() + 1)));
    }
  }
  return "";
}

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;
};

// Returns nothing unless `header` is one well-formed range. HTTP lets a server ignore the rest.
std::optional<Range> ParseRange(std::string_view header, uint64_t size) {
  constexpr std::string_view kUnit = "bytes=";
  if (!header.starts_with(kUnit)) return std::nullopt;
  const auto ends = Split(header.substr(kUnit.size()), '-');
  if (ends.size() != 2) return std::nullopt;
  const auto first = Number(ends[0]);
  const auto last = Number(ends[1]);
  if (ends[0].empty() && last) return Range{size - std::min(size, *last), size};
  if (first && ends[1].empty()) return Range{*first, size};
  if (first && last && *first <= *last) return Range{*first, *last < size ? *last + 1 : size};
  return std::nullopt;
}

}  // namespace

FileResponse RespondFrom(const Path& directory, std::string_view request) {
  FileResponse response;
  const auto finish = [&](int status, const char* reason, const std::string& headers = "") {
    response.status = status;
    response.head =
        fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\n{}{}\r\n", status, reason,
                    response.length, headers, response.close ? "Connection: close\r\n" : "");
    if (response.method == "HEAD") response.length = 0;
    return std::move(response);
  };

  const auto words = Split(request.substr(0, request.find('\r')), ' ');
  const auto path = words.size() == 3 ? PathOf(words[1]) : std::nullopt;
  response.close = true;
  if (!path) return finish(400, "Bad Request");
  response.method = words[0];
  response.path = *path;
  if (words[0] != "GET" && words[0] != "HEAD") {
    return finish(405, "Method Not Allowed", "Allow: GET, HEAD\r\n");
  }
  response.close = words[2] != "HTTP/1.1" || Header(request, "connection") == "close";

  response.file.Reset(
      open((directory.native() + *path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (!response.file && errno != ENOENT && errno != ENOTDIR) {
    return finish(500, "Internal Server Error");
  }
  struct stat status{};
  if (!response.file || fstat(response.file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return finish(404, "Not Found");
  }
  const auto size = static_cast<uint64_t>(status.st_size);
  const auto range = ParseRange(Header(request, "range"), size);
  if (!range) {
    response.length = size;
    // With this type, a directory in a registry's layout serves as a registry.
    const bool is_image =
        path->starts_with("/v2/") && path->find("/manifests/") != std::string::npos;
    return finish(200, "OK",
                  is_image ? "Content-Type: application/vnd.oci.image.manifest.v1+json\r\n"
                           : "Accept-Ranges: bytes\r\n");
  }
  if (range->begin >= range->end) {
    return finish(416, "Range Not Satisfiable", fmt::format("Content-Range: bytes */{}\r\n", size));
  }
  response.offset = range->begin;
  response.length = range->end - range->begin;
  return finish(
      206, "Partial Content",
      fmt::format("Content-Range: bytes {}-{}/{}\r\n", range->begin, range->end - 1, size));
}

}  // namespace dsec

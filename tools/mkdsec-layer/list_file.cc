#include "tools/mkdsec-layer/list_file.h"

#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"

namespace dsec {
namespace {

// Four jobs are enough to hide a registry's latency, and few enough for its rate limit.
constexpr size_t kDefaultJobs = 4;
constexpr size_t kMaxJobs = 256;
// This allows some millions of lines.
constexpr size_t kMaxListSize = 256 * kMiB;

}  // namespace

ListFile ListFile::Read(const std::string& path) {
  ListFile list{path == "-" ? "standard input" : path};
  const std::string bytes =
      path == "-" ? ReadToEnd(STDIN_FILENO, list.name, kMaxListSize) : ReadFile(path, kMaxListSize);
  try {
    list.text = DecodeTextFile(bytes);
  } catch (const Error& error) {
    throw error.Within(list.name);
  }
  return list;
}

void ListFile::Complain(size_t line, const std::string& error) const {
  fmt::print(stderr, "mkdsec-layer: {}, line {}: {}\n", Printable(name), line, Printable(error));
}

size_t ParseJobs(const std::optional<std::string>& text) {
  return text ? ParseCount(*text, 1, kMaxJobs) : kDefaultJobs;
}

}  // namespace dsec

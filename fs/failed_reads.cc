#include "fs/failed_reads.h"

#include "base/files.h"
#include "base/units.h"
#include "layerstore/codec.h"

namespace dsec {
namespace {

struct FailedRead {
  static constexpr ObjectType kType{"fr", "note of a failed read"};
  int64_t unix_milliseconds = 0;
  std::string reason;
  static void Fields(auto& self, auto& visit) { visit(self.unix_milliseconds, self.reason); }
};

}  // namespace

void NoteFailedRead(const Path& directory, const LayerRef& layer, const Error& error) noexcept {
  if (directory.empty()) return;
  BestEffort([&] {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    MakeDirectories(directory);
    ReplaceFile(directory / layer.digest()->Hex(),
                EncodeSealed(FailedRead{std::chrono::floor<Duration>(now).count(), error.what()}));
  });
}

std::optional<std::string> FindFailedRead(const Path& directory,
                                          const std::vector<LayerRef>& layers,
                                          int64_t since_unix_milliseconds) {
  for (const LayerRef& layer : layers) {
    const Path file = directory / layer.digest()->Hex();
    if (!exists(file)) continue;
    const auto failed = DecodeSealed<FailedRead>(ReadFile(file));
    if (failed.unix_milliseconds >= since_unix_milliseconds) {
      return fmt::format("a read of {} failed meanwhile: {}", layer.Label(), failed.reason);
    }
  }
  return std::nullopt;
}

}  // namespace dsec

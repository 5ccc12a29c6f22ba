#include "base/error.h"
#include "benchmarks/harness/variants.h"
#include "benchmarks/suites/soak/soak.h"

namespace dsec {
namespace {

std::string PathOf(size_t file) { return fmt::format("{:03}/{:05}", file / 100, file); }

std::string BytesOf(const SeededLayer& layer, size_t file) {
  return SeededBytes(layer.seed << 32 | file, layer.file_size);
}

}  // namespace

void SeededLayer::BuildInto(const TrialStore& store) const {
  Launch build = store.Command({"mkdsec-layer", "build", "--fresh", name, "-"});
  build.feed = [this](int fd) {
    WriteFiles(
        files, [this](size_t file) { return std::pair(PathOf(file), BytesOf(*this, file)); }, fd);
  };
  Measure(build);
}

SeededLayer::Outcome SeededLayer::Read(const Path& mounted, size_t file) const {
  std::string bytes;
  try {
    const Fd opened = Open(mounted / PathOf(file), O_RDONLY);
    bytes = ReadToEnd(opened.get(), name);
    posix_fadvise(opened.get(), 0, 0, POSIX_FADV_DONTNEED);
  } catch (const Error& error) {
    // A missing file counts as wrong data, not as an error.
    return error.error_number() == ENOENT ? Outcome::kWrong : Outcome::kError;
  }
  return bytes == BytesOf(*this, file) ? Outcome::kRight : Outcome::kWrong;
}

void SeededLayer::MustRead(const Path& mounted, size_t file) const {
  StopIfInterrupted();
  if (Read(mounted, file) != Outcome::kRight)
    Fail("/{} of {} does not read as it was written", PathOf(file), name);
}

}  // namespace dsec

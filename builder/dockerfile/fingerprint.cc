#include "builder/dockerfile/fingerprint.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

class Fingerprint {
 public:
  explicit Fingerprint(const Tick& tick) : tick_(tick) {}

  void AddText(std::string_view text) {
    hash_.Update(fmt::format("{}:", text.size()));
    hash_.Update(text);
  }

  void AddDirectory(const Path& directory) {
    for (const std::string& name : ListDirectory(directory)) {
      tick_();
      const Path path = directory / name;
      struct stat status{};
      Check(lstat(path.c_str(), &status), "cannot examine {}", path.native());
      AddText(fmt::format("{:o} {}", status.st_mode, name));
      if (S_ISDIR(status.st_mode)) AddDirectory(path);
      if (S_ISLNK(status.st_mode)) AddText(read_symlink(path).native());
      if (S_ISREG(status.st_mode)) AddFile(path);
    }
    AddText("");
  }

  Digest Finish() { return hash_.Finish(); }

 private:
  void AddFile(const Path& path) {
    const Fd file = Open(path, O_RDONLY | O_NOFOLLOW);
    const ByteStream bytes = StreamOfFile(file.get(), tick_);
    Sha256Stream content;
    for (std::string_view piece; !(piece = bytes()).empty();) content.Update(piece);
    AddText(content.Finish().Hex());
  }

  const Tick& tick_;
  Sha256Stream hash_;
};

}  // namespace

std::optional<Digest> FingerprintOfBuild(const Path& context,
                                         const std::vector<std::string>& settings,
                                         const Tick& tick) {
  Fingerprint fingerprint(tick);
  for (const std::string& setting : settings) fingerprint.AddText(setting);
  fingerprint.AddText("");
  const bool is_read = BestEffort([&] { fingerprint.AddDirectory(context); });
  tick();
  return is_read ? std::optional(fingerprint.Finish()) : std::nullopt;
}

}  // namespace dsec

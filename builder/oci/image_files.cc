#include "builder/oci/image_files.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/archive/archive.h"
#include "base/error.h"
#include "base/files.h"

namespace dsec {
namespace {

constexpr size_t kPieceSize = 256 * kKiB;
constexpr size_t kTarBlock = 512;
// An image has at most four entries for each layer.
constexpr size_t kMaxEntries = 1'000'000;
// `docker save` links a repeated layer straight to its first copy.
constexpr int kMaxLinks = 8;

std::string Normal(const Path& name) { return name.lexically_normal().string(); }

struct stat StatusOf(const Fd& file) {
  struct stat status{};
  Check(fstat(file.get(), &status), "cannot examine the file");
  return status;
}

bool IsPlainTar(const Fd& file) {
  if (!S_ISREG(StatusOf(file).st_mode)) return false;
  std::string header(kTarBlock, '\0');
  ReadUpToAt(file.get(), header, 0, "the archive");
  return header.compare(257, 5, "ustar") == 0;
}

}  // namespace

std::shared_ptr<ImageFiles> ImageFiles::InDirectory(const Path& path) {
  auto files = std::make_shared<ImageFiles>();
  files->directory_ = dsec::Open(path, O_RDONLY | O_DIRECTORY);
  return files;
}

std::shared_ptr<ImageFiles> ImageFiles::InArchive(const Path& path, const Tick& tick) {
  Fd file = path == "-" ? Duplicate(STDIN_FILENO) : dsec::Open(path, O_RDONLY | O_NONBLOCK);
  if (S_ISDIR(StatusOf(file).st_mode)) return InDirectory(path);
  if (IsPlainTar(file)) return InTar(std::move(file), tick);
  return InStream(StreamOfFile(file.get(), tick), tick);
}

std::shared_ptr<ImageFiles> ImageFiles::InStream(ByteStream tar, const Tick& tick) {
  // The temporary directory is removed at once, so the file is not left behind even if we are
  // killed.
  Fd copy = dsec::Open(TemporaryDirectory().path() / "image", O_RDWR | O_CREAT | O_EXCL, 0600);
  const ByteStream plain = Decompressed(std::move(tar));
  for (std::string_view piece; !(piece = plain()).empty();) {
    tick();
    WriteAll(copy.get(), piece, "the archive's temporary copy in $TMPDIR or /var/tmp");
  }
  return InTar(std::move(copy), tick);
}

std::shared_ptr<ImageFiles> ImageFiles::InTar(Fd tar, const Tick& tick) {
  auto files = std::make_shared<ImageFiles>();
  const auto file = std::make_shared<Fd>(std::move(tar));
  Check(lseek(file->get(), 0, SEEK_SET), "cannot read the archive");
  // The reader gets the descriptor itself, so that it can seek past each member's data.
  const Archive reader(archive_read_new(), [](const Archive::Problem& problem) {
    if (problem.is_warning) return;
    Fail(ErrorKind::kDamaged, "the file is not a tar, or is cut short ({}); save or copy it again",
         problem.reason);
  });
  archive_read_support_format_tar(reader.get());
  reader.Check(archive_read_open_fd(reader.get(), file->get(), kTarBlock));
  for (size_t count = 0;; ++count) {
    tick();
    if (count > kMaxEntries) Fail("the archive has more than the limit of {} entries", kMaxEntries);
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(reader.get(), &entry);
    if (!reader.Check(status)) break;
    if (status == ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) continue;
    const std::string name = Normal(archive_entry_pathname(entry));
    files->links_.erase(name);
    if (const char* first = archive_entry_hardlink(entry)) {
      files->links_[name] = Normal(first);
    } else if (const char* target = archive_entry_symlink(entry)) {
      files->links_[name] = Normal(Path(name).parent_path() / target);
    } else if (archive_entry_sparse_count(entry) > 0) {
      Fail("the entry {} is sparse; pack the archive again without --sparse", name);
    } else if (archive_entry_filetype(entry) == AE_IFREG) {
      files->members_[name] = {file, static_cast<uint64_t>(archive_filter_bytes(reader.get(), 0)),
                               static_cast<uint64_t>(archive_entry_size(entry))};
    }
  }
  return files;
}

std::optional<ImageFiles::Extent> ImageFiles::Find(const std::string& name) const {
  if (directory_) return FindInDirectory(name);
  std::string current = Normal(name);
  for (int i = 0; i < kMaxLinks && links_.contains(current); ++i) current = links_.at(current);
  const auto found = members_.find(current);
  if (found == members_.end() || links_.contains(current)) return std::nullopt;
  return found->second;
}

std::optional<ImageFiles::Extent> ImageFiles::FindInDirectory(const std::string& name) const {
  open_how how{.flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, .resolve = RESOLVE_BENEATH};
  const long result = syscall(SYS_openat2, directory_.get(), name.c_str(), &how, sizeof how);
  if (result < 0 && errno == ENOENT) return std::nullopt;
  if (result < 0 && errno == EXDEV) {
    Fail("{} leads out of the image's directory; copy the directory with `cp -rL`", name);
  }
  const auto file = std::make_shared<Fd>(static_cast<int>(Check(result, "cannot open {}", name)));
  const struct stat status = StatusOf(*file);
  if (!S_ISREG(status.st_mode)) Fail(ErrorKind::kDamaged, "{} is not a regular file", name);
  return Extent{file, 0, static_cast<uint64_t>(status.st_size)};
}

ImageFiles::Extent ImageFiles::Get(const std::string& name) const {
  std::optional<Extent> found = Find(name);
  if (!found)
    Fail(ErrorKind::kNotFound, "the saved image holds no file {}; save or copy it again", name);
  return *std::move(found);
}

ByteStream ImageFiles::Open(const std::string& name, Tick tick) const {
  return [rest = Get(name), name, tick = std::move(tick), buffer = std::string()]() mutable {
    tick();
    buffer.resize(std::min<uint64_t>(rest.size, kPieceSize));
    if (ReadUpToAt(rest.file->get(), buffer, rest.offset, name) < buffer.size()) {
      Fail(ErrorKind::kDamaged, "{} is cut short; save or copy the image again", name);
    }
    rest.offset += buffer.size();
    rest.size -= buffer.size();
    return std::string_view(buffer);
  };
}

std::string ImageFiles::Read(const std::string& name, const Tick& tick) const {
  return ReadWhole(Open(name, tick), name);
}

ByteStream ImageFiles::OpenBlob(const Descriptor& blob, Tick tick) {
  return Open("blobs/sha256/" + blob.digest.Hex(), std::move(tick));
}

}  // namespace dsec

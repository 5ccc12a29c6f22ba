// A store in a directory. It uses only operations that 3FS supports: there are no locks, xattrs or
// rename flags, link() creates a name exclusively, and each file is written by one thread. No file
// is kept open, because on 3FS an open descriptor does not protect a file from deletion.

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <linux/magic.h>
#include <sys/statfs.h>
#include <atomic>
#include "base/cleanup.h"
#include "base/error.h"
#include "base/files.h"
#include "base/notice.h"
#include "layerstore/backends/object_store.h"
#include "layerstore/backends/usrbio.h"

namespace dsec {
namespace {

// Small enough that the first chunks of a long range are served before the last are read.
constexpr size_t kPieceSize = 256 * kKiB;
// The 3FS FUSE client moves at most this much in one request, and is slow with smaller requests.
constexpr size_t kPieceSizeOn3fs = kMiB;

constexpr const char* kUnfinishedPrefix = ".tmp-";

// A 3FS client may be down, or not yet mounted, when we first look.
constexpr Duration kBetweenProbes = std::chrono::seconds(1);

// Runs `action`. If it fails as a network filesystem does during an outage, the error becomes
// kUnavailable. 3FS reports every failed call to its servers as EREMOTEIO.
template <typename Action>
auto NamingOutages(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    constexpr int kPassing[] = {EAGAIN,   ECONNABORTED, EINTR,  EIO,
                                ENOTCONN, EREMOTEIO,    ESTALE, ETIMEDOUT};
    if (std::ranges::count(kPassing, error.error_number()) == 0) throw;
    throw Error(ErrorKind::kUnavailable, error.what(), error.error_number());
  }
}

// Makes the directory's entries durable. A filesystem that does not need the call may reject it,
// which is not an error.
void SyncDirectory(const Path& directory) {
  if (fsync(Open(directory, O_RDONLY | O_DIRECTORY).get()) != 0 && errno != EINVAL &&
      errno != ENOSYS && errno != ENOTSUP) {
    FailErrno("cannot sync {}", directory.native());
  }
}

void MakeDurableDirectories(const Path& directory) {
  if (access(directory.c_str(), F_OK) == 0 || !directory.has_relative_path()) return;
  MakeDurableDirectories(directory.parent_path());
  MakeDirectories(directory);
  SyncDirectory(directory.parent_path());
}

class DirectoryStore final : public ObjectStore {
 public:
  explicit DirectoryStore(Path directory) : directory_(std::move(directory)) {}

  std::string Name() const override { return directory_; }
  bool IsLocal() const override { return true; }
  bool IsWritable() const override { return true; }

  void Read(const std::string& key, const ReadOptions& options, const ByteSink& sink) override {
    NamingOutages([&] { ReadObject(key, options, sink); });
  }

  std::optional<uint64_t> Size(const std::string& key) override {
    return NamingOutages([&]() -> std::optional<uint64_t> {
      struct stat status{};
      if (StatAfresh(key, status)) return status.st_size;
      if (errno != ENOENT) FailRead(key);
      RequireMounted();
      return std::nullopt;
    });
  }

  bool Create(const std::string& key, std::string_view bytes) override {
    return NamingOutages([&] { return Write(key, bytes, link); });
  }

  void Put(const std::string& key, std::string_view bytes) override {
    NamingOutages([&] { Write(key, bytes, rename); });
  }

  void Delete(const std::string& key) override {
    LookUpAfresh(key);
    NamingOutages([&] {
      if (unlink((directory_ / key).c_str()) != 0 && errno != ENOENT)
        FailErrno("cannot delete {}", key);
    });
  }

  void Scan(const std::string& folder, const ObjectVisitor& visit) override {
    if (Size(folder)) {
      NamingOutages([&] { Walk(folder, /*unfinished=*/false, visit); });
      return;
    }
    Path path = directory_;
    for (const Path& part : Path(folder)) {
      path /= part;
      if (is_symlink(path) && !exists(path)) FailDangling(folder);
    }
  }

  uint64_t DeleteUnfinished(int64_t time) override {
    uint64_t deleted = 0;
    Walk("", /*unfinished=*/true, [&](const ObjectInfo& file) {
      if (file.written >= time) return true;
      Delete(file.key);
      deleted += file.size;
      return true;
    });
    return deleted;
  }

 private:
  void ReadObject(const std::string& key, const ReadOptions& options, const ByteSink& sink) {
    const Fd file = OpenObject(key, options.revalidate);
    const ByteSink paced = [&](std::string_view piece) {
      Pace(piece.size());
      sink(piece);
    };
    if (const auto usrbio = options.range ? Usrbio() : nullptr) {
      if (usrbio->Read(file, key, options, paced)) return;
      std::call_once(refused_, [&] { LogFallback("3FS refuses to register " + key); });
    }
    const ByteRange range = options.range.value_or(ByteRange{0, UINT64_MAX});
    const size_t buffer_size =
        std::min<uint64_t>(range.size, On3fs() ? kPieceSizeOn3fs : kPieceSize);
    const auto buffer = std::make_unique_for_overwrite<char[]>(buffer_size);
    for (uint64_t done = 0; done < range.size;) {
      if (options.stop.stop_requested()) Fail("the read of {} was cancelled", key);
      const ssize_t count = TEMP_FAILURE_RETRY(
          pread(file.get(), buffer.get(), std::min<uint64_t>(range.size - done, buffer_size),
                static_cast<off_t>(range.offset + done)));
      if (count < 0) FailRead(key);
      if (count == 0 && options.range) Fail(ErrorKind::kDamaged, "{} is cut short", key);
      if (count == 0) break;
      paced({buffer.get(), static_cast<size_t>(count)});
      done += count;
    }
  }

  bool On3fs() {
    if (on_3fs_) return true;
    const std::scoped_lock lock(mutex_);
    if (Clock::now() < next_probe_) return on_3fs_;
    BestEffort([this] { on_3fs_ = IsOn3fs(directory_); });
    if (!on_3fs_) next_probe_ = Clock::now() + kBetweenProbes;
    return on_3fs_;
  }

  // While the 3FS client restarts, its mount point is an empty local directory.
  void RequireMounted() {
    if (!On3fs()) return;
    struct statfs filesystem{};
    for (Path path = directory_; statfs(path.c_str(), &filesystem) != 0;
         path = path.parent_path()) {
      if (errno != ENOENT) FailErrno("cannot examine {}", path.native());
    }
    if (filesystem.f_type != FUSE_SUPER_MAGIC)
      Fail(ErrorKind::kUnavailable, "3FS is not mounted; check its client");
  }

  // Returns null if USRBIO is not available, in which case the caller uses pread().
  std::shared_ptr<UsrbioReader> Usrbio() {
    if (!On3fs()) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (usrbio_ && usrbio_->is_forgotten()) usrbio_.reset();
    if (usrbio_ || Clock::now() < next_probe_) return usrbio_;
    try {
      usrbio_ = std::make_shared<UsrbioReader>(directory_);
    } catch (const Error& error) {
      next_probe_ = Clock::now() + kBetweenProbes;
      std::call_once(unavailable_, [&] { LogFallback(error.what()); });
    }
    return usrbio_;
  }

  void LogFallback(const std::string& reason) const {
    Warn(fmt::format("reading {} with pread, which is slower on 3FS than USRBIO: {}",
                     directory_.native(), reason));
  }

  // Refreshes the 3FS client's view of `key`. The client caches attributes for 30 s and missing
  // names for 5 s, so another node's write may not be visible. Linux always looks a name up again
  // before it creates that name. Hard-linking a directory triggers the lookup and then always
  // fails, so it changes nothing. This has no effect on a read-only mount.
  void LookUpAfresh(const std::string& key) {
    if (!On3fs()) return;
    Path path = directory_.parent_path();
    for (const Path& part : directory_.filename() / key) {
      if (!part.empty()) std::ignore = link("/", (path /= part).c_str());
    }
  }

  bool StatAfresh(const std::string& key, struct stat& status) {
    LookUpAfresh(key);
    return stat((directory_ / key).c_str(), &status) == 0;
  }

  Fd OpenObject(const std::string& key, bool revalidate) {
    const bool may_be_stale = On3fs() && !revalidate;
    if (revalidate) LookUpAfresh(key);
    Fd file(open((directory_ / key).c_str(), O_RDONLY | O_CLOEXEC));
    if (file) return file;
    if (errno == ENOENT && may_be_stale) return OpenObject(key, /*revalidate=*/true);
    FailRead(key);
  }

  // A dangling link may hide refs. Skipping it could make garbage collection delete their layers.
  [[noreturn]] static void FailDangling(const std::string& key) {
    Fail("cannot examine {}; check its permissions and, if it is a link, its target", key);
  }

  [[noreturn]] void FailRead(const std::string& key) {
    const int number = errno;
    if (number == ENOENT) RequireMounted();
    throw SystemError(number, "cannot read " + key);
  }

  // Writes a hidden temporary file, then calls `publish` to give the file its final name. Returns
  // false if that name already exists.
  bool Write(const std::string& key, std::string_view bytes,
             int (*publish)(const char*, const char*)) {
    const Path path = directory_ / key;
    RequireMounted();
    LookUpAfresh(key);
    MakeDurableDirectories(path.parent_path());
    const Path temporary = path.parent_path() / (kUnfinishedPrefix + RandomHex(12));
    Fd file(Check(open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                  "cannot write {}", key));
    const Cleanup remove([&] { unlink(temporary.c_str()); });
    for (size_t done = 0; done < bytes.size(); done += kPieceSizeOn3fs) {
      const std::string_view piece = bytes.substr(done, kPieceSizeOn3fs);
      Pace(piece.size());
      WriteAll(file.get(), piece, key);
    }
    // On 3FS, fdatasync would leave the length inexact.
    Check(fsync(file.get()), "cannot write {}", key);
    Check(close(file.Release()), "cannot write {}", key);
    if (publish(temporary.c_str(), path.c_str()) != 0) {
      if (errno == EEXIST) return false;
      FailErrno("cannot publish {}", key);
    }
    SyncDirectory(path.parent_path());
    return true;
  }

  // Visits either the objects or the unfinished writes. Returns false if `visit` ended the scan.
  bool Walk(const std::string& folder, bool unfinished, const ObjectVisitor& visit) {
    for (const std::string& name : ListDirectory(directory_ / folder)) {
      const bool is_unfinished = name.starts_with(kUnfinishedPrefix);
      if (name.starts_with('.') && !is_unfinished) continue;
      if (folder.empty() && name == "lost+found") continue;
      const std::string key = folder + name;
      struct stat status{};
      if (stat((directory_ / key).c_str(), &status) != 0 && !StatAfresh(key, status)) {
        if (errno == ENOENT && lstat((directory_ / key).c_str(), &status) != 0) continue;
        if (errno != ENOENT && errno != EACCES && errno != ELOOP) FailRead(key);
        FailDangling(key);
      }
      if (S_ISDIR(status.st_mode)) {
        if (!Walk(key + "/", unfinished, visit)) return false;
      } else if (is_unfinished == unfinished) {
        if (!visit({key, static_cast<uint64_t>(status.st_size), status.st_mtime})) return false;
      }
    }
    return true;
  }

  const Path directory_;
  std::atomic<bool> on_3fs_ = false;
  std::mutex mutex_;  // Guards the next two.
  Clock::time_point next_probe_;
  std::shared_ptr<UsrbioReader> usrbio_;
  std::once_flag unavailable_;
  std::once_flag refused_;
};

}  // namespace

std::shared_ptr<ObjectStore> OpenDirectoryStore(const std::string& directory) {
  return std::make_shared<DirectoryStore>(directory);
}

}  // namespace dsec

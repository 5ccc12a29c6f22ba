#include "launcher/runtime/log_directory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/thread_pool.h"

namespace dsec {
namespace {

constexpr const char* kExtension = ".jsonl";
constexpr size_t kMaxIdBytes = 200;

}  // namespace

LogDirectory::LogDirectory(const Path& directory, uint64_t max_bytes, Duration max_age)
    : living_(directory / "living"),
      removed_(directory / "removed"),
      max_bytes_(max_bytes),
      max_age_(max_age) {
  for (const Path& path : {living_, removed_}) MakeDirectories(path, 0700);
  for (const std::string& name : ListDirectory(removed_)) Remember(name, /*now=*/false);
  std::ranges::sort(retired_, {}, &Retired::unix_seconds);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      SleepUnlessStopped(std::chrono::seconds(1), stop);
      BestEffort([this] { SyncAndPrune(); });
    }
  });
}

Path LogDirectory::LiveLogPath(const std::string& id) const { return living_ / (id + kExtension); }

std::vector<std::string> LogDirectory::IdsIn(const Path& directory) {
  std::vector<std::string> ids;
  for (const std::string& name : ListDirectory(directory)) {
    if (name.ends_with(kExtension)) ids.push_back(Path(name).stem());
  }
  return ids;
}

Fd LogDirectory::OpenLog(const std::string& id) const {
  const bool is_name =
      id.size() <= kMaxIdBytes && Printable(id) == id && id.find('/') == std::string::npos;
  // Look among the live logs first, because a log may be retired between the two attempts.
  for (const Path& directory : {living_, removed_}) {
    if (!is_name) break;
    const Path path = directory / (id + kExtension);
    if (Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC)); file) return file;
    if (errno != ENOENT) FailErrno("cannot open {}", path.native());
  }
  Fail(ErrorKind::kNotFound, "there is no log of sandbox {}; it may have aged out",
       Printable(id.substr(0, kMaxIdBytes)));
}

void LogDirectory::SyncSoon(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  unsynced_.insert(id);
}

void LogDirectory::Remember(const std::string& name, bool now) {
  struct stat status{};
  if (stat((removed_ / name).c_str(), &status) != 0) return;
  const std::scoped_lock lock(mutex_);
  // Round the size up, because even a small log takes a whole block.
  retired_.push_back(
      {now ? UnixSeconds() : status.st_mtime, name, RoundUp(status.st_size, 4 * kKiB)});
  retired_bytes_ += retired_.back().bytes;
}

void LogDirectory::Shutdown(const std::string& id) {
  rename(LiveLogPath(id), removed_ / (id + kExtension));
  Remember(id + kExtension, /*now=*/true);
}

void LogDirectory::SyncAndPrune() {
  std::unique_lock lock(mutex_);
  const std::set<std::string> unsynced = std::exchange(unsynced_, {});
  std::vector<std::string> dropped;
  while (!retired_.empty() &&
         (retired_bytes_ > max_bytes_ ||
          std::chrono::seconds(UnixSeconds() - retired_.front().unix_seconds) > max_age_)) {
    retired_bytes_ -= retired_.front().bytes;
    dropped.push_back(std::move(retired_.front().name));
    retired_.pop_front();
  }
  lock.unlock();

  for (const std::string& name : dropped) unlink((removed_ / name).c_str());
  // Start all writes before waiting for any, so that one commit of the filesystem's journal covers
  // them all.
  for (const std::string& id : unsynced) {
    BestEffort([&] { sync_file_range(OpenLog(id).get(), 0, 0, SYNC_FILE_RANGE_WRITE); });
  }
  for (const std::string& id : unsynced) BestEffort([&] { fdatasync(OpenLog(id).get()); });
  if (unsynced.empty()) return;
  for (const Path& directory : {living_, removed_}) fsync(Open(directory, O_RDONLY).get());
}

}  // namespace dsec

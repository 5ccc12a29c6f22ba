#include "launcher/runtime/trajectory_log.h"

#include <unistd.h>

#include <fstream>
#include "base/cleanup.h"
#include "base/files.h"
#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

void Sync(const Path& path) {
  Check(fsync(Open(path, O_RDONLY).get()), "cannot write {}", path.native());
}

}  // namespace

void TrajectoryLog::Install() {
  const Path living = directory_.LiveLogPath(id_);
  Sync(path_);
  rename(path_, living);
  path_ = living;
  Sync(living.parent_path());
}

void TrajectoryLog::CopyTo(const Path& path) const {
  const std::scoped_lock lock(mutex_);
  Sync(path_);
  copy_file(path_, path);
}

void TrajectoryLog::Replay(const std::function<void(const Json&, Place)>& visit) {
  const MappedFile file(path_);
  const std::string_view text = file.bytes();
  for (size_t end = 0; (end = text.find('\n', size_)) != std::string_view::npos; size_ = end + 1) {
    const Json record = Json::parse(text.substr(size_, end - size_), nullptr, false);
    if (!record.is_object() || record.value("seq", uint64_t{0}) != ++records_) {
      Fail(ErrorKind::kDamaged, "line {} of {} is damaged", records_, path_.native());
    }
    if (record.value("format", 0) > kFormat) {
      Fail("{} was written by a newer DSec; upgrade this node", path_.native());
    }
    visit(record, {size_});
  }
  if (size_ < text.size()) std::filesystem::resize_file(path_, size_);
}

TrajectoryLog::Place TrajectoryLog::Append(const char* type, const Json& record) {
  const std::scoped_lock lock(mutex_);
  if (retired_) Fail(ErrorKind::kNotFound, "sandbox {} has been removed", id_);
  // This prefix replaces the record's opening brace.
  std::string prefix =
      fmt::format(R"({{"seq":{},"time":"{}","type":"{}"{})", records_ + 1,
                  FormatTimestamp(UnixMilliseconds()), type, record.empty() ? "" : ",");
  // The file is opened for each record, so that thousands of idle sandboxes hold no descriptors.
  const Fd file = Open(path_, O_WRONLY | O_APPEND | (size_ == 0 ? O_CREAT | O_EXCL : 0), 0600);
  Cleanup undo(
      [&] { size_ == 0 ? RemoveTree(path_) : std::filesystem::resize_file(path_, size_); });
  uint64_t size = 0;
  WriteLine(record, [&](std::string_view part, bool /*last*/) {
    if (size == 0) part = prefix.append(part.substr(1));
    WriteAll(file.get(), part, path_.native());
    size += part.size();
  });
  undo.Cancel();
  directory_.SyncSoon(id_);
  ++records_;
  return {std::exchange(size_, size_ + size)};
}

Json TrajectoryLog::Read(Place place) const {
  std::ifstream file(PathOfFd(directory_.OpenLog(id_).get()));
  Json record;
  file.seekg(static_cast<std::streamoff>(place.offset)) >> record;
  return record;
}

bool TrajectoryLog::IsFull() const {
  const std::scoped_lock lock(mutex_);
  return size_ > directory_.max_bytes();
}

uint64_t TrajectoryLog::records() const {
  const std::scoped_lock lock(mutex_);
  return records_;
}

void TrajectoryLog::Shutdown() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(retired_, true)) directory_.Shutdown(id_);
}

}  // namespace dsec

#include "launcher/server/trajectory_log.h"

#include <unistd.h>

#include "base/cleanup.h"
#include "base/files.h"
#include "launcher/server/timestamps.h"

namespace dsec {

void TrajectoryLog::Replay(const std::function<void(const Json&, Place)>& visit) {
  const Path path = shelf_.LivingPath(id_);
  const MappedFile file(path);
  const std::string_view text = file.bytes();
  for (size_t end = 0; (end = text.find('\n', size_)) != std::string_view::npos; size_ = end + 1) {
    const Json record = Json::parse(text.substr(size_, end - size_), nullptr, false);
    if (!record.is_object() || record.value("seq", uint64_t{0}) != ++records_) {
      Fail(ErrorKind::kDamaged, "line {} of {} is damaged", records_, path.native());
    }
    if (record.value("format", 0) > kFormat) {
      Fail("{} was written by a newer DSec; upgrade this node", path.native());
    }
    visit(record, {size_, end - size_});
  }
  if (size_ < text.size()) std::filesystem::resize_file(path, size_);
}

TrajectoryLog::Place TrajectoryLog::Append(const char* type, const Json& record) {
  const std::string rest = record.empty() ? "}" : "," + ToText(record).substr(1);
  const std::scoped_lock lock(mutex_);
  if (retired_) Fail(ErrorKind::kNotFound, "sandbox {} has been removed", id_);
  const std::string line = fmt::format(R"({{"seq":{},"time":"{}","type":"{}"{}{})", records_ + 1,
                                       FormatTimestamp(UnixMilliseconds()), type, rest, '\n');
  const Path path = shelf_.LivingPath(id_);
  // Thousands of idle sandboxes should not hold a descriptor each for this.
  const Fd file = Open(path, O_WRONLY | O_APPEND | (size_ == 0 ? O_CREAT | O_EXCL : 0), 0600);
  Cleanup undo([&] { size_ == 0 ? RemoveTree(path) : std::filesystem::resize_file(path, size_); });
  WriteAll(file.get(), line, path.native());
  undo.Cancel();
  shelf_.SyncSoon(id_);
  ++records_;
  return {std::exchange(size_, size_ + line.size()), line.size() - 1};
}

Json TrajectoryLog::Read(Place place) const {
  std::string line(place.size, '\0');
  ReadUpToAt(shelf_.OpenLog(id_).get(), line, place.offset, "a trajectory log");
  return Json::parse(line);
}

bool TrajectoryLog::IsFull() const {
  const std::scoped_lock lock(mutex_);
  return size_ > shelf_.most_bytes();
}

void TrajectoryLog::Retire() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(retired_, true)) shelf_.Retire(id_);
}

}  // namespace dsec

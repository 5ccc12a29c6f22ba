#include "launcher/agent/session.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/socket.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/agent/shell_orders.h"
#include "launcher/agent/tasks.h"

namespace dsec::agent {
namespace {

// A report lists the exported variables. This is more than the kernel lets a process receive.
constexpr size_t kMaxReportBytes = 4 * kMiB;
// How much of each stream is kept between two scripts.
constexpr size_t kMostUnreadBytes = 256 * kKiB;

std::string InputName(const std::string& turn) { return fmt::format(".{}.in", turn); }

}  // namespace

Session::Session(ProcessTable& processes, const Start& first)
    : processes_(processes), shell_start_{.process = first.process} {
  shell_start_.process.arguments.back() = ShellMainLoop(ProcessTable::kExtraDescriptor);
  shell_start_.process.streams = StreamLayout::kSeparate;
}

void Session::StartShell() {
  for (Stream& stream : streams_) {
    if (stream.pipe.read_end) continue;
    stream.pipe = MakeOpenPipe();
    stream.pipe.read_end = WithoutBlocking(std::move(stream.pipe.read_end));
  }
  std::erase_if(shells_, [](const auto& shell) { return shell->HasLeftNothing(); });
  control_.Reset();
  auto [ours, theirs] = MakeSocketPair();
  const Resources& resources = processes_.resources();
  shells_.push_back(processes_.Spawn({resources.null.get(), streams_[0].pipe.write_end.get(),
                                      streams_[1].pipe.write_end.get(), theirs.get()},
                                     ProcessTable::Limited::kYes,
                                     [&] { RunTask(shell_start_, resources.ulimits); }));
  control_ = WithoutBlocking(std::move(ours));
  unsent_ = restore_;
}

std::string Session::MakeInput() const {
  const std::string name = InputName(turn_);
  const mode_t mask = umask(0);
  const int made = mkfifoat(processes_.resources().devices.get(), name.c_str(), 0666);
  umask(mask);
  Check(made, "cannot make the session's input in /dev");
  return "/dev/" + name;
}

Session::Turn Session::Begin(const Start& start) {
  turn_ = RandomHex(8);
  reported_status_.reset();
  heard_.clear();
  const std::string input = start.process.has_input ? MakeInput() : "/dev/null";
  Turn turn{.started_shell = !control_ || shells_.back()->status()};
  turn.started_shell ? StartShell() : shells_.back()->ProtectCurrentDescendants();
  turn.shell = shells_.back();
  for (int i = 0; i < 2; ++i) {
    turn.streams[i] = Duplicate(streams_[i].pipe.read_end.get());
    if (const auto unread = std::exchange(streams_[i].unread, {}))
      turn.unread[i] = AsText(unread->Kept());
  }
  unsent_ += OrderToRun(start, last_status_, input, turn_);
  Advance();
  return turn;
}

Fd Session::OpenInput() const {
  return Fd(openat(processes_.resources().devices.get(), InputName(turn_).c_str(),
                   O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
}

void Session::End(int status, bool killed) {
  unlinkat(processes_.resources().devices.get(), InputName(turn_).c_str(), 0);
  turn_.clear();
  last_status_ = status;
  if (killed) control_.Reset();
}

void Session::Kill() const {
  for (const std::shared_ptr<Child>& shell : shells_) shell->KillAll();
}

void Session::Watch(std::vector<pollfd>& watched) const {
  if (control_)
    watched.push_back(
        {control_.get(), static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT)});
  for (const Stream& stream : streams_) {
    if (!busy()) watched.push_back({stream.pipe.read_end.get(), POLLIN});
  }
}

void Session::Advance() {
  for (Stream& stream : streams_) {
    const std::string_view data =
        busy() ? "" : ReadAvailable(stream.pipe.read_end.get()).value_or("");
    if (data.empty()) continue;
    if (!stream.unread) stream.unread.emplace(kMostUnreadBytes, /*paced=*/false);
    stream.unread->Append(data);
  }
  if (!control_) return;
  if (!unsent_.empty()) {
    const ssize_t count = write(control_.get(), unsent_.data(), unsent_.size());
    if (count >= 0 || errno != EAGAIN) unsent_.erase(0, count >= 0 ? count : unsent_.size());
  }
  const auto data = ReadAvailable(control_.get());
  if (!data) return control_.Reset();
  if (data->empty() || !busy() || reported_status_) return;
  heard_ += *data;
  heard_.size() <= kMaxReportBytes ? ReadReport() : shells_.back()->Signal(SIGKILL);
}

// A trap may print before the report does, so we find the report by the turn's name at its start.
void Session::ReadReport() {
  const size_t begin = heard_.find(turn_ + '\0');
  if (begin == std::string::npos) return;
  const std::vector<std::string_view> fields = Split(std::string_view(heard_).substr(begin), '\0');
  if (fields.size() < 5) return;
  reported_status_ = kStatusCannotRun;
  BestEffort([&] { reported_status_ = static_cast<int>(ParseCount(fields[1], 0, 255)); });
  restore_ = OrderToRestore(fields[2], fields[3]);
  std::string().swap(heard_);
}

}  // namespace dsec::agent

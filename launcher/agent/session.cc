#include "launcher/agent/session.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "launcher/agent/tasks.h"

namespace dsec::agent {
namespace {

// Plain POSIX, with no prompt to recognise. Each order is one line.
constexpr const char* kLoop =
    "__dsec_newline='\n'; while IFS= command read -r __dsec_order; do eval \"$__dsec_order\"; done";
// More than a process can be given as variables.
constexpr size_t kMaxReportBytes = 4 * kMiB;
constexpr const char* kStreams[] = {"in", "out", "err"};

// As one word, on one line.
std::string Quote(std::string_view text) {
  std::string quoted = "'";
  for (const char byte : text) {
    if (byte == '\'') {
      quoted += "'\\''";
    } else if (byte == '\n') {
      quoted += "'\"$__dsec_newline\"'";
    } else {
      quoted += byte;
    }
  }
  return quoted + "'";
}

std::string FifoName(const std::string& turn, const std::string& stream) {
  return fmt::format(".{}.{}", turn, stream);
}

}  // namespace

Session::Session(Nursery& nursery, const Start& first)
    : nursery_(nursery), shell_start_{.process = first.process} {
  shell_start_.process.arguments.back() = kLoop;
  shell_start_.process.streams = StreamLayout::kSeparate;
}

void Session::StartShell() {
  Pipe orders = MakePipe();
  Pipe reports = MakePipe();
  shell_ = nursery_.Spawn(
      {orders.read_end.get(), reports.write_end.get(), nursery_.surroundings().null.get()},
      [this] { RunTask(shell_start_); });
  orders_ = WithoutBlocking(std::move(orders.write_end));
  reports_ = WithoutBlocking(std::move(reports.read_end));
  unsent_ = restore_;
}

std::string Session::MakeFifo(const std::string& stream) const {
  const std::string name = FifoName(turn_, stream);
  const mode_t mask = umask(0);
  const int made = mkfifoat(nursery_.surroundings().devices.get(), name.c_str(), 0666);
  umask(mask);
  Check(made, "cannot make the session's streams in /dev");
  return name;
}

Session::Turn Session::Begin(const Start& start) {
  turn_ = RandomHex(8);
  reported_status_.reset();
  heard_.clear();
  if (!shell_ || shell_->status()) StartShell();

  Turn turn{shell_};
  const auto connect = [this](const std::string& stream, Fd& ours) {
    const std::string name = MakeFifo(stream);
    ours = OpenAt(nursery_.surroundings().devices.get(), name,
                  O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    return "/dev/" + name;
  };
  const std::string input = start.process.has_input ? MakeFifo("in") : "null";
  const std::string output = connect("out", turn.output);
  const bool merged = start.process.streams == StreamLayout::kMerged;
  const std::string errors = merged ? "&1" : connect("err", turn.errors);

  std::string changes;
  if (start.session_directory) changes += "command cd " + Quote(*start.session_directory) + " && ";
  for (const auto& [name, value] : start.session_variables) {
    changes += fmt::format("command export {} && ", Quote(fmt::format("{}={}", name, value)));
  }
  // `command` keeps a syntax error from ending the shell, and a function from taking a name over.
  // The loop is for a stray `break` or `continue`, which would otherwise skip the report.
  unsent_ += fmt::format(
      "for __dsec_once in 1; do {}command eval {}; done </dev/{} >{} 2>{}; "
      "command printf '{}\\0%s\\0%s\\0' \"$?\" "
      "\"${{PWD-/}}\"; export -p; command printf '\\0'\n",
      changes, Quote(start.process.arguments.back()), input, output, errors, turn_);
  Advance();
  return turn;
}

Fd Session::OpenInput() const {
  return Fd(openat(nursery_.surroundings().devices.get(), FifoName(turn_, "in").c_str(),
                   O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
}

void Session::End(bool killed) {
  for (const char* stream : kStreams) {
    unlinkat(nursery_.surroundings().devices.get(), FifoName(turn_, stream).c_str(), 0);
  }
  turn_.clear();
  if (killed) shell_.reset();
}

void Session::Kill() const {
  if (shell_) shell_->Signal(SIGKILL);
}

void Session::Watch(std::vector<pollfd>& watched) const {
  if (reports_) watched.push_back({reports_.get(), POLLIN});
  if (!unsent_.empty()) watched.push_back({orders_.get(), POLLOUT});
}

void Session::Advance() {
  if (!unsent_.empty()) {
    const ssize_t count = write(orders_.get(), unsent_.data(), unsent_.size());
    if (count >= 0 || errno != EAGAIN) unsent_.erase(0, count >= 0 ? count : unsent_.size());
  }
  if (!reports_) return;
  const auto data = ReadWaiting(reports_.get());
  if (!data) return reports_.Reset();
  if (data->empty() || turn_.empty() || reported_status_) return;
  heard_ += *data;
  heard_.size() <= kMaxReportBytes ? ReadReport() : Kill();
}

// A profile or a trap may print before the report, which is why that starts with the turn's name.
void Session::ReadReport() {
  const size_t begin = heard_.find(turn_ + '\0');
  if (begin == std::string::npos) return;
  const std::vector<std::string_view> fields = Split(std::string_view(heard_).substr(begin), '\0');
  if (fields.size() < 5) return;
  reported_status_ = kStatusCannotRun;
  BestEffort([&] { reported_status_ = static_cast<int>(ParseCount(fields[1], 0, 255)); });
  restore_ = fmt::format("command eval {}; command cd {}\n", Quote(fields[3]), Quote(fields[2]));
  std::string().swap(heard_);
}

}  // namespace dsec::agent

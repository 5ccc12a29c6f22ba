#include "launcher/run/stream_copy.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"

namespace dsec {
namespace {

// All that a pipe holds.
constexpr size_t kBufferBytes = 65536;
constexpr int kNowhere = -1;

// A std::function must be copyable, and so must what it captures.
std::shared_ptr<Fd> Share(Fd theirs) {
  Check(fcntl(theirs.get(), F_SETFL, O_NONBLOCK), "cannot set up the sandbox's streams");
  return std::make_shared<Fd>(std::move(theirs));
}

}  // namespace

StreamCopy::StreamCopy(std::function<void(StreamCopy&)> work)
    : abandoned_(Check(eventfd(0, EFD_CLOEXEC), "cannot set up the sandbox's streams")),
      thread_([this, work = std::move(work)] {
        sigset_t broken_pipe;
        sigemptyset(&broken_pipe);
        sigaddset(&broken_pipe, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
        work(*this);
      }) {}

std::unique_ptr<StreamCopy> StreamCopy::Input(int ours, Fd theirs) {
  return std::make_unique<StreamCopy>([ours, to = Share(std::move(theirs))](StreamCopy& self) {
    if (self.Copy(ours, to->get()) && isatty(to->get()) != 0) {
      // In the middle of a line, the first ^D only hands that line over.
      self.Write(to->get(), self.in_mid_line_ ? "\4\4" : "\4");
    }
    to->Reset();
  });
}

std::unique_ptr<StreamCopy> StreamCopy::Output(Fd theirs, int ours, std::function<void()> hang_up) {
  return std::make_unique<StreamCopy>(
      [from = Share(std::move(theirs)), ours, hang_up = std::move(hang_up)](StreamCopy& self) {
        if (!self.Copy(from->get(), ours) && isatty(from->get()) != 0) {
          hang_up();
          self.Copy(from->get(), kNowhere);
        }
        from->Reset();
      });
}

StreamCopy::~StreamCopy() {
  if (!thread_.joinable()) return;
  eventfd_write(abandoned_.get(), 1);
  thread_.join();
}

void StreamCopy::Finish() {
  thread_.join();
  if (write_error_ != 0 && write_error_ != EPIPE) {
    throw SystemError(write_error_, "cannot write the command's output");
  }
}

bool StreamCopy::Copy(int from, int to) {
  char buffer[kBufferBytes];
  while (WaitFor(from, POLLIN)) {
    const ssize_t count = read(from, buffer, sizeof buffer);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    // A terminal's end is EIO.
    if (count <= 0) return true;
    in_mid_line_ = buffer[count - 1] != '\n';
    if (!Write(to, {buffer, static_cast<size_t>(count)})) break;
  }
  return false;
}

bool StreamCopy::Write(int to, std::string_view bytes) {
  while (to != kNowhere && !bytes.empty()) {
    const ssize_t count = write(to, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN && errno != EINTR) {
      write_error_ = errno;
      return false;
    } else if (!WaitFor(to, POLLOUT)) {
      return false;
    }
  }
  return true;
}

bool StreamCopy::WaitFor(int fd, short events) const {
  pollfd watched[] = {{.fd = abandoned_.get(), .events = POLLIN}, {.fd = fd, .events = events}};
  return TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0 && watched[0].revents == 0;
}

}  // namespace dsec

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/units.h"
#include "launcher/http/connection.h"
#include "launcher/http/tls.h"

namespace dsec::http {

// A connected socket, with what has been received and not yet used.
class Socket final : public Connection {
 public:
  explicit Socket(Fd fd);

  // `host` is as for TlsSession.
  void StartTls(const TlsContext& context, const std::string& host = {});

  // How long one wait may last, and when all waiting ends. Without either, it may last for ever.
  // No other thread may be reading or writing.
  void SetPatience(std::optional<Duration> stall, std::optional<Clock::time_point> deadline = {});
  // Called a few times a second while a read or a write waits. It may throw to give up.
  void SetWatchdog(std::function<void()> watchdog) { watchdog_ = std::move(watchdog); }

  size_t Read(std::span<char> buffer) override;
  void Write(std::string_view bytes) override;
  void CloseWrite() override;
  void Abort() override;
  // As one write, unless `second` is too large to be worth copying.
  void Write(std::string first, std::string_view second);

  std::string_view buffered() const { return std::string_view(input_).substr(used_); }
  void Consume(size_t bytes) { used_ += bytes; }
  // Adds to buffered(). Returns false if the peer has sent everything.
  bool Fill();
  // Whether bytes or the end have arrived, or do within `wait`. For the thread that reads.
  bool Readable(Duration wait = {});
  bool PeerClosed() const;
  // Gives back the memory of an idle connection.
  void Shrink();

  int fd() const { return fd_.get(); }

 private:
  Progress TryRead(std::span<char> buffer);
  Progress TryWrite(std::string_view bytes);
  Progress TryFill();
  template <typename Attempt>
  size_t Finish(const Attempt& attempt);

  Fd fd_;
  std::unique_ptr<TlsSession> tls_;
  std::optional<Duration> stall_;
  std::optional<Clock::time_point> deadline_;
  std::function<void()> watchdog_;
  std::string input_;
  size_t used_ = 0;
};

// Whether `fd` has one of `events`, or an error, by `deadline`.
bool AwaitEvents(int fd, short events, std::optional<Clock::time_point> deadline);

}  // namespace dsec::http

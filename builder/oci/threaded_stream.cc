#include "builder/oci/threaded_stream.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/units.h"

namespace dsec {
namespace {

constexpr size_t kMaxWaiting = 4 * kMiB;
constexpr Duration kTickInterval{100};

class Channel {
 public:
  explicit Channel(Producer produce)
      : thread_([this, produce = std::move(produce)](const std::stop_token& stop) {
          std::exception_ptr error;
          try {
            produce([&](std::string_view piece) { Write(piece, stop); }, stop);
          } catch (...) {
            error = std::current_exception();
          }
          const std::scoped_lock lock(mutex_);
          error_ = std::move(error);
          ended_ = true;
          changed_.notify_all();
        }) {}

  std::string_view Read(const std::function<void()>& tick) {
    for (;;) {
      tick();
      std::unique_lock lock(mutex_);
      if (!changed_.wait_for(lock, kTickInterval, [&] { return ended_ || !waiting_.empty(); })) {
        continue;
      }
      if (error_) std::rethrow_exception(error_);
      given_.swap(waiting_);
      waiting_.clear();
      changed_.notify_all();
      return given_;
    }
  }

 private:
  void Write(std::string_view piece, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return waiting_.size() < kMaxWaiting; });
    if (stop.stop_requested()) Fail("the reader has gone");
    waiting_ += piece;
    changed_.notify_all();
  }

  std::string given_;  // The reader's.

  std::mutex mutex_;  // Guards the four below.
  std::condition_variable_any changed_;
  std::string waiting_;
  bool ended_ = false;
  std::exception_ptr error_;

  std::jthread thread_;
};

}  // namespace

ByteStream ThreadedStream(Producer produce, std::function<void()> tick) {
  return [channel = std::make_shared<Channel>(std::move(produce)), tick = std::move(tick)] {
    return channel->Read(tick);
  };
}

}  // namespace dsec

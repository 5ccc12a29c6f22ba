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

class ProducerThread {
 public:
  explicit ProducerThread(Producer produce)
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
      current_piece_.swap(waiting_);
      waiting_.clear();
      changed_.notify_all();
      return current_piece_;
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

  std::string current_piece_;  // Used only by the reading thread.

  std::mutex mutex_;  // Guards the four members below.
  std::condition_variable_any changed_;
  std::string waiting_;
  bool ended_ = false;
  std::exception_ptr error_;

  std::jthread thread_;
};

}  // namespace

ByteStream ThreadedStream(Producer produce, std::function<void()> tick) {
  return [channel = std::make_shared<ProducerThread>(std::move(produce)), tick = std::move(tick)] {
    return channel->Read(tick);
  };
}

}  // namespace dsec

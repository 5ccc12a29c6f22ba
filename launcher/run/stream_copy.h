// Carries a stream between one of our standard descriptors and a sandbox.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <thread>

#include "base/fd.h"

namespace dsec {

// Each copy has a thread, so that a reader or writer who stalls holds up neither the other streams
// nor signals and timeouts. Our own descriptors are shared with other programs, and keep their
// mode.
class StreamCopy {
 public:
  // Copies from `ours`, and closes `theirs` at the end. For a terminal, that takes typing ^D.
  static std::unique_ptr<StreamCopy> Input(int ours, Fd theirs);
  // Copies until `theirs` ends. If `ours` takes no more, closes `theirs`, which its writer sees as
  // a broken pipe. A terminal cannot break, so then it calls `hang_up` and discards the rest.
  static std::unique_ptr<StreamCopy> Output(Fd theirs, int ours, std::function<void()> hang_up);

  // Runs `work` on the thread. For the two above.
  explicit StreamCopy(std::function<void(StreamCopy&)> work);
  StreamCopy(const StreamCopy&) = delete;
  StreamCopy& operator=(const StreamCopy&) = delete;
  // Abandons what has not been copied.
  ~StreamCopy();

  // Waits for the end of the stream. Throws if any of it was lost, unless its reader had left.
  void Finish();

 private:
  // Returns whether `from` ended, which is not so if `to` broke or the copy was abandoned.
  bool Copy(int from, int to);
  bool Write(int to, std::string_view bytes);
  bool WaitFor(int fd, short events) const;

  Fd abandoned_;  // An eventfd.
  bool in_mid_line_ = false;
  int write_error_ = 0;
  std::thread thread_;
};

}  // namespace dsec

#include "fs/layer/child_process.h"

#include <sched.h>
#include <unistd.h>

#include <vector>

#include "base/error.h"
#include "base/process.h"

namespace dsec {

void RunInChildProcess(std::function<void()> work) {
  constexpr size_t kStackSize = 64 << 10;
  std::vector<char> stack(kStackSize);
  const auto start = [](void* argument) {
    // If the child kept the FUSE connection open, it could wait for ever after the daemon had
    // ended.
    close_range(3, ~0U, 0);
    (*static_cast<std::function<void()>*>(argument))();
    return 0;
  };
  Process(Check(clone(start, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &work),
                "cannot start a process"))
      .Wait();
}

}  // namespace dsec

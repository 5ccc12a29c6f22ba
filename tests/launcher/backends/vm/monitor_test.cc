// QEMU's events, from a mock of its monitor. Only KVM stops a guest in this way.
#include "launcher/backends/vm/qemu/monitor.h"

#include "base/socket.h"
#include "tests/support/errors.h"

namespace dsec {
namespace {

TEST(QemuMonitor, OnlyAStopForAnErrorIsReported) {
  auto [ours, qemu] = MakeSocketPair();
  const auto say = [&](const std::string& line) {
    WriteAll(qemu.get(), line + "\r\n", "the mock");
  };
  const auto answer_after_request = [&](const std::string& line) {
    return std::jthread([&, line] {
      for (char byte = 0; byte != '\n';) ReadUpTo(qemu.get(), {&byte, 1}, "the mock");
      say(line);
    });
  };
  say(R"({"QMP": {}})");
  std::jthread reply = answer_after_request(R"({"id": 1, "return": {}})");
  Monitor monitor(std::move(ours));
  reply.join();
  monitor.ThrowIfStopped();
  say(R"({"event": "STOP"})");
  reply = answer_after_request(R"({"id": 2, "return": {"status": "paused"}})");
  monitor.ThrowIfStopped();
  reply.join();
  say(R"({"event": "STOP"})");
  reply = answer_after_request(R"({"id": 3, "return": {"status": "internal-error"}})");
  EXPECT_FAILS(kFailed, "internal-error", monitor.ThrowIfStopped());
}

}  // namespace
}  // namespace dsec

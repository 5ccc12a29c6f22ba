#include "launcher/backends/vm/qemu/monitor.h"

#include "base/error.h"
#include "base/socket.h"
#include "base/text.h"

namespace dsec {
namespace {

// The longest reply is the statistics of a VM that has a disk for each layer.
constexpr size_t kMaxLineBytes = kMiB;
constexpr size_t kMaxErrorBytes = 500;

}  // namespace

Monitor::Monitor(Fd socket) : channel_(std::move(socket)) {
  NextMessage(Clock::now() + kTimeout);  // Skip QEMU's greeting.
  Call("qmp_capabilities");
}

nlohmann::json Monitor::NextMessage(Clock::time_point deadline) {
  size_t end = 0;
  while ((end = channel_.unread().find('\n')) > kMaxLineBytes) {
    if (channel_.unread().size() > kMaxLineBytes) Fail("QEMU sent garbage");
    pollfd socket = channel_.Watch(true);
    poll(&socket, 1, 1000);
    if (!channel_.Fill()) Fail("QEMU has ended");
    if (Clock::now() > deadline) Fail("QEMU does not answer");
  }
  auto message = nlohmann::json::parse(channel_.unread().substr(0, end), nullptr, false);
  channel_.Consume(end + 1);
  if (!message.is_object()) Fail("QEMU sent garbage");
  if (message["event"] == "SHUTDOWN") guest_shut_down_ = message["data"]["guest"] == true;
  if (message["event"] == "STOP") has_stopped_ = true;
  return message;
}

bool Monitor::GuestHasShutDown() {
  TakeEvents();
  const std::scoped_lock lock(mutex_);
  return guest_shut_down_;
}

// The event gives no reason, and a save stops the guest too.
void Monitor::ThrowIfStopped() {
  TakeEvents();
  if (!has_stopped_.exchange(false)) return;
  nlohmann::json status;
  BestEffort([&] { status = Call("query-status").at("status"); });
  if (status == "internal-error" || status == "io-error")
    Fail("QEMU stopped the guest with {}", status.dump());
}

void Monitor::TakeEvents() {
  const std::scoped_lock lock(mutex_);
  channel_.Fill();
  BestEffort([this] {
    while (channel_.unread().find('\n') != std::string_view::npos) NextMessage(Clock::now());
  });
}

nlohmann::json Monitor::Call(std::string_view command, const nlohmann::json& arguments,
                             int descriptor) {
  const std::scoped_lock lock(mutex_);
  const nlohmann::json request = {
      {"execute", command}, {"arguments", arguments}, {"id", ++last_id_}};
  SendBytes(channel_.fd(), request.dump() + '\n',
            descriptor < 0 ? std::vector<int>() : std::vector{descriptor});
  for (const Clock::time_point deadline = Clock::now() + kTimeout;;) {
    nlohmann::json message = NextMessage(deadline);
    if (message["id"] != last_id_) continue;  // Skip events.
    if (message.contains("return")) return std::move(message["return"]);
    Fail("QEMU refused {}: {}", command,
         Printable(message["error"].dump().substr(0, kMaxErrorBytes)));
  }
}

}  // namespace dsec

// The route that attaches a client to a VM's serial console, as a byte stream in each direction.

#include <atomic>

#include "launcher/api/request.h"

namespace dsec {
namespace {

void Attach(Request& request) {
  Sandbox& sandbox = request.sandbox();
  if (request.exchange().Header("Upgrade") != "tcp")
    Fail(ErrorKind::kUsage, "send the header Upgrade: tcp");
  const Console console = sandbox.UseConsole();
  http::Connection& client = request.exchange().Upgrade("tcp");

  // A client that leaves ends only its own two loops. The console itself stays open.
  std::atomic<bool> over = false;
  const auto until_over = [&] {
    if (over) Fail("the console was left");
  };
  const std::jthread inward([&] {
    BestEffort([&] {
      std::string keys(4 * kKiB, '\0');
      while (const size_t size = client.Read(keys)) {
        console.link->Call(agent::Write{.job = console.job, .data = keys.substr(0, size)},
                           until_over);
      }
    });
    over = true;
  });
  BestEffort([&] {
    for (agent::Read read{.job = console.job}; !over;) {
      const agent::Piece piece = console.link->Call(read, until_over).output;
      if (piece.data.empty()) break;
      client.Write(piece.data);
      read.output_offset = piece.end();
    }
  });
  over = true;
  BestEffort([&] { client.CloseWrite(); });
}

}  // namespace

Route ConsoleRoute() { return {"GET", "/v1/sandboxes/*/console", Attach}; }

}  // namespace dsec

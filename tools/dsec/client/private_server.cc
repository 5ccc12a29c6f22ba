#include "tools/dsec/client/private_server.h"

#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

std::optional<std::string> ReadLine(int fd) {
  std::string line;
  for (char byte = 0; ReadUpTo(fd, {&byte, 1}, "the server's output") == 1; line += byte) {
    if (byte == '\n') return line;
  }
  return std::nullopt;
}

}  // namespace

PrivateServer::PrivateServer(const Settings& settings) {
  const std::vector<std::string> arguments = {
      OwnProgramPath().parent_path() / "dsec-server", "--private",
      "--root=" + settings.root.native(), "--driver=" + settings.driver,
      fmt::format("--idle-timeout={}ms", settings.idle_timeout.count())};
  Pipe input = MakePipe();
  Pipe output = MakePipe();
  // Give the server its own session, so that a Ctrl-C meant for the command does not reach it.
  process_ = Process::Spawn(
      arguments, {.descriptors = {{0, input.read_end.get()}, {1, output.write_end.get()}},
                  .variables = {{kParentStoresVariable, EncodeParentStores(settings.stores)}},
                  .new_session = true});
  lifeline_ = std::move(input.write_end);
  output.write_end.Reset();
  const std::optional<std::string> url = ReadLine(output.read_end.get());
  const std::optional<std::string> token = ReadLine(output.read_end.get());
  if (!url || !token) Fail("dsec-server did not start; it ended with {}", process_.Wait());
  endpoint_ = {*url, *token};
}

PrivateServer::~PrivateServer() {
  lifeline_.Reset();
  BestEffort([this] { process_.Wait(); });
}

}  // namespace dsec

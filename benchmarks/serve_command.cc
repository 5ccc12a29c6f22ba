#include <csignal>

#include "base/error.h"
#include "base/units.h"
#include "benchmarks/commands.h"
#include "benchmarks/stores/shaped_store.h"

namespace dsec {
namespace {

struct ServeArguments {
  std::string directory;
  std::optional<std::string> shape;
  std::optional<std::string> port;
  std::optional<std::string> request_log;
};

int Serve(const ServeArguments& arguments) {
  ShapedStore::Options options{
      .shape = ParseShape(arguments.shape.value_or("near")),
      .port = static_cast<uint16_t>(ParseCount(arguments.port.value_or("0"), 0, UINT16_MAX))};
  Fd log;
  if (arguments.request_log) {
    log = Open(*arguments.request_log, O_WRONLY | O_CREAT | O_TRUNC);
    options.on_request = [&](const ServedRequest& request) {
      WriteAll(log.get(), request.ToString() + "\n", *arguments.request_log);
    };
  }
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const ShapedStore store(arguments.directory, options);
  WriteAll(1, store.url() + "\n", "standard output");
  int signal = 0;
  sigwait(&signals, &signal);
  const ShapedStore::Counters counters = store.counters();
  fmt::print(stderr, "{} requests, {} bytes, {} connections\n", counters.requests, counters.bytes,
             counters.connections);
  return 0;
}

}  // namespace

void DefineServe(Command program) {
  Command command = program.Subcommand(
      "serve", "Serve a directory on loopback as a shaped store, and print its URL");
  auto& arguments = command.State<ServeArguments>();
  command.Argument("DIR", arguments.directory, "The directory to serve");
  command.Option("--shape", "SHAPE", arguments.shape, kShapeHelp);
  command.Option("--port", "PORT", arguments.port, "The port; by default a free one");
  command.Option("--request-log", "FILE", arguments.request_log, "Write a line for each request");
  command.OnRun([&arguments] { return Serve(arguments); });
}

}  // namespace dsec

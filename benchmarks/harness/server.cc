#include "benchmarks/harness/server.h"

#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/thread_pool.h"

namespace dsec {
namespace {

constexpr size_t kRemovers = 16;

void CheckResult(const Json& result, const Job& job) {
  if (result.at("outcome") != "exited" || result.at("exit_code") != 0 ||
      (job.expected_output && result.value("stdout", "") != *job.expected_output)) {
    Fail("`{}` ended as {}", Join(job.command, " "), result.dump());
  }
}

}  // namespace

Json SandboxOptions(const std::string& environment) {
  return {{"environment", environment},
          {"limits",
           {{"memory_bytes", kSandboxMemory},
            {"cpus", 1},
            {"pids", kSandboxPids},
            {"disk_bytes", kSandboxDisk}}}};
}

Server::Server(const Session& session, const Node& node, const Words& flags,
               const std::string& token)
    : errors_(session.NewDirectory() / "errors") {
  StopIfInterrupted();
  Launch serve = node.Command({"dsec", "serve", "--listen", "127.0.0.1:0"});
  serve.command.insert(serve.command.end(), flags.begin(), flags.end());
  serve.variables["DSEC_TOKEN"] = token;
  authorization_ = "Bearer " + token;

  Pipe output = MakePipe();
  const Fd errors = Open(errors_, O_WRONLY | O_CREAT | O_APPEND);
  // In a session of its own, Ctrl-C leaves it there to remove the sandboxes.
  process_ = Process::Spawn(serve.command,
                            {.descriptors = {{1, output.write_end.get()}, {2, errors.get()}},
                             .variables = serve.variables,
                             .new_session = true});
  output.write_end.Reset();
  for (char byte[1] = {}; byte[0] != '\n';) {
    if (ReadUpTo(output.read_end.get(), byte, "the server's output") == 0) {
      Fail("cannot start a server: {}", Trim(ReadFile(errors_)));
    }
  }
  client_.emplace(std::string(Trim(ReadFile(node.root() / "server/url"))));
}

Server::~Server() {
  BestEffort([this] { RemoveAll(); });
  BestEffort([this] {
    process_.Signal(SIGTERM);
    process_.Wait();
    WriteAll(STDERR_FILENO, ReadFile(errors_), "standard error");
  });
}

Json Server::Send(const std::string& method, const std::string& target,
                  std::string_view body) const {
  const auto response = client_->Send(
      {.method = method,
       .target = target,
       .headers = {{"Authorization", authorization_}, {"Content-Type", "application/json"}},
       .body = body});
  const std::string answer = response->ReadBody(kGiB);
  if (response->status() / 100 != 2) {
    Fail("{} {} was answered with {}: {}", method, target, response->status(), Trim(answer));
  }
  return answer.empty() ? Json() : Json::parse(answer);
}

Json Server::Request(const std::string& method, const std::string& target, const Json& body) const {
  StopIfInterrupted();
  return Send(method, target, body.is_null() ? "" : body.dump());
}

Json Server::Request(const std::string& method, const std::string& target) const {
  return Request(method, target, Json());
}

int Server::StatusOf(const std::string& target) const {
  StopIfInterrupted();
  return client_->Send({.target = target, .headers = {{"Authorization", authorization_}}})
      ->status();
}

std::string Server::Create(const Json& options) const {
  return Request("POST", "/v1/sandboxes", options).at("id");
}

void Server::Run(const std::string& id, const Job& job) const {
  CheckResult(Request("POST", "/v1/sandboxes/" + id + "/commands", {{"command", job.command}}),
              job);
}

void Server::Call(const Json& options, const Job& job) const {
  const Json run = {{"command", job.command}};
  CheckResult(Request("POST", "/v1/calls", {{"sandbox", options}, {"run", run}}), job);
}

void Server::Remove(const std::string& id) const { Send("DELETE", "/v1/sandboxes/" + id, ""); }

void Server::RemoveAll() const {
  const Json sandboxes = Send("GET", "/v1/sandboxes", "").at("sandboxes");
  ParallelFor(sandboxes.size(), kRemovers, [&](size_t i) { Remove(sandboxes[i].at("id")); });
}

}  // namespace dsec

#include "launcher/server/commit.h"

#include <csignal>

#include "base/process.h"
#include "base/text.h"

namespace dsec {
namespace {

constexpr int kSourceDescriptor = 3;
constexpr int kTetherDescriptor = 4;
constexpr size_t kMaxPaths = 1000;
// They become arguments, for which Linux has 2 MiB by default.
constexpr size_t kMaxPathBytes = 256 * kKiB;

std::vector<std::string> ReadPaths(Fields& fields, const std::string& name) {
  std::vector<std::string> paths = fields.Texts(name);
  if (paths.size() > kMaxPaths) fields.Refuse(name, fmt::format("at most {} paths", kMaxPaths));
  if (Join(paths, "").size() > kMaxPathBytes)
    fields.Refuse(name, fmt::format("at most {} in all", FormatSize(kMaxPathBytes)));
  for (const std::string& path : paths) {
    if (!path.starts_with('/') || path.size() >= PATH_MAX)
      fields.Refuse(name, "a list of absolute paths");
  }
  return paths;
}

// As RunCommand(), but the program dies with us. The next server lets the sandbox write again, and
// what was packed after that would be a state that never was.
CommandResult RunTethered(const std::vector<std::string>& command, SpawnOptions options) {
  const Pipe tether = MakePipe();
  Pipe out = MakePipe();
  Pipe err = MakePipe();
  const int input = tether.read_end.get();
  options.descriptors.insert(
      {{1, out.write_end.get()}, {2, err.write_end.get()}, {kTetherDescriptor, input}});
  Process process = Process::Spawn(command, options);
  // The kernel signals a pipe's owner when its last writer goes.
  if (fcntl(input, F_SETOWN, process.pid()) != 0 || fcntl(input, F_SETSIG, SIGKILL) != 0 ||
      fcntl(input, F_SETFL, O_ASYNC) != 0) {
    FailErrno("cannot tie {} to the server", command[0]);
  }
  out.write_end.Reset();
  err.write_end.Reset();
  // Its output is one line, and so can wait in the pipe.
  std::string errors = ReadToEnd(err.read_end.get(), command[0]);
  return {process.Wait(), ReadToEnd(out.read_end.get(), command[0]), std::move(errors)};
}

// Returns `name` with the digest that mkdsec-layer prints.
LayerRef Publish(const char* action, const LayerRef& name, const std::vector<std::string>& more,
                 bool force, const MountOptions& node, const SpawnOptions& options = {}) {
  std::vector<std::string> command = {OwnProgramPath().parent_path() / "mkdsec-layer", action,
                                      name.ToString(), "--root=" + node.root.native()};
  command.insert(command.end(), more.begin(), more.end());
  for (const std::string& store : node.stores) command.push_back("--store=" + store);
  if (force) command.emplace_back("--force");
  const CommandResult result = RunTethered(command, options);
  if (result.status == 0) {
    return name.PinnedTo(*LayerRef::Parse(Trim(result.out)).digest());
  }
  const std::string_view reason = Split(Trim(result.err), '\n').back();
  if (reason.find("already exists") != std::string_view::npos) FailConflict("{}", reason);
  if (reason.empty()) Fail("mkdsec-layer ended with status {}", result.status);
  Fail(result.status == 2 ? ErrorKind::kUsage : ErrorKind::kFailed, "{}", reason);
}

}  // namespace

CommitRequest ReadCommitRequest(Fields& fields) {
  CommitRequest request{LayerRef::ParseTag(fields.RequiredText("name")), ReadPaths(fields, "only"),
                        ReadPaths(fields, "exclude"), fields.Flag("force")};
  if (request.name.kind() != Kind::kSnapshot && request.name.kind() != Kind::kEnvironment) {
    fields.Refuse("name", "snapshot/NAME:VERSION or env/NAME:VERSION");
  }
  fields.ExpectNoMore();
  return request;
}

Json Commit(Sandbox& sandbox, const CommitRequest& request, const MountOptions& node) {
  const std::string& below = sandbox.spec().machine.environment.names;
  const std::string name = request.name.ToString();
  LayerRef stored = LayerRef::ParseTag("snapshot" + name.substr(name.find('/')));
  Json reply;
  sandbox.WithMachine([&](Machine& machine) {
    machine.WithWritableLayer([&](const WritableLayer& layer) {
      std::vector<std::string> arguments = {
          layer.inner_path.empty() ? "-" : PathOfFd(kSourceDescriptor) / layer.inner_path,
          "--from-upper", "--on=" + below};
      for (const std::string& path : request.only) arguments.push_back("--only=" + path);
      for (const auto& paths : {request.exclude, layer.ours}) {
        for (const std::string& path : paths) arguments.push_back("--omit=" + path);
      }
      stored =
          Publish("build", stored, arguments, request.force, node,
                  {.descriptors = {{layer.inner_path.empty() ? 0 : kSourceDescriptor, layer.fd}}});
    });
    std::string environment = below + "," + stored.ToString();
    if (request.name.kind() == Kind::kEnvironment) {
      stored = Publish("compose", request.name, {environment}, request.force, node);
      environment = stored.ToString();
    }
    reply["name"] = name;
    reply["digest"] = stored.digest()->ToString();
    reply["environment"] = environment;
    Json record;
    record["snapshot"] = reply;
    sandbox.log().Append("committed", record);
  });
  return reply;
}

}  // namespace dsec

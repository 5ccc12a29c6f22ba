#include "launcher/runtime/layer_tool.h"

#include <csignal>

#include "base/text.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

constexpr int kTetherDescriptor = 4;
constexpr size_t kShownBytes = 350;

// Like RunCommand(), but the program is killed if the server dies. Otherwise the next server would
// let the sandbox write again during the build, and the layer would hold a state that never
// existed.
CommandResult RunKilledWithServer(const std::vector<std::string>& command, SpawnOptions options) {
  const Pipe tether = MakePipe();
  Pipe out = MakePipe();
  Pipe err = MakePipe();
  const int input = tether.read_end.get();
  options.descriptors.insert(
      {{1, out.write_end.get()}, {2, err.write_end.get()}, {kTetherDescriptor, input}});
  Process process = Process::Spawn(command, options);
  // The kernel sends the signal to the pipe's owner when the last write end is closed.
  if (fcntl(input, F_SETOWN, process.pid()) != 0 || fcntl(input, F_SETSIG, SIGKILL) != 0 ||
      fcntl(input, F_SETFL, O_ASYNC) != 0) {
    FailErrno("cannot arrange for {} to end with the server", command[0]);
  }
  out.write_end.Reset();
  err.write_end.Reset();
  // Standard output is only one line, so it fits in the pipe while standard error is read.
  std::string errors = ReadToEnd(err.read_end.get(), command[0]);
  return {process.Wait(), ReadToEnd(out.read_end.get(), command[0]), std::move(errors)};
}

}  // namespace

std::string RunLayerTool(const MountOptions& node, const std::vector<std::string>& arguments,
                         SpawnOptions options) {
  std::vector<std::string> command = {OwnProgramPath().parent_path() / "mkdsec-layer"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back("--root=" + node.root.native());
  options.variables[kParentStoresVariable] = EncodeParentStores(node.stores);
  options.variables[kStatusByKindVariable] = "1";
  const CommandResult result = RunKilledWithServer(command, std::move(options));
  if (result.status == 0) return std::string(Trim(result.out));
  std::string reason(Split(Trim(result.err), '\n').back());
  if (reason.empty()) Fail("mkdsec-layer ended with status {}", result.status);
  // The message may quote very long paths that a sandbox chose. Cut the middle, since the cause is
  // at the end.
  if (reason.size() > 2 * kShownBytes)
    reason.replace(kShownBytes, reason.size() - 2 * kShownBytes, "...");
  const int kind = result.status - kFirstStatusByKind;
  const bool has_kind = kind >= 0 && kind < kFirstStatusByKind;
  throw Error(has_kind ? static_cast<ErrorKind>(kind) : ErrorKind::kFailed, Printable(reason));
}

LayerRef BuildLayer(const MountOptions& node, const LayerRef& name,
                    std::vector<std::string> arguments, const SpawnOptions& options) {
  arguments.insert(arguments.begin(), {"build", name.ToString()});
  return name.PinnedTo(*LayerRef::Parse(RunLayerTool(node, arguments, options)).digest());
}

}  // namespace dsec

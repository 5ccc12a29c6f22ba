// The interface that every kind of sandbox implements: containers, FnCall, microVMs and full VMs.
//
// A backend only isolates. It creates a Machine, which is a container or a VM with the agent
// running inside. Commands, sessions, files and ports are the agent's work, so they are the same on
// every backend. The server uses a backend like this:
//
//   std::unique_ptr<Machine> machine = backend.Create(spec);
//   machine->agent()->Tell(agent::Stay{});      // The machine now outlives this process.
//   std::string record = machine->Record();     // The server saves this in the sandbox's log.
//   machine->agent()->Tell(agent::Start{...});  // Runs a command.
//   machine->Pause();
//   machine->Resume();
//   machine->Kill();
//
// A server that restarts passes each saved record to Adopt(), and then calls RemoveAbandoned(). To
// move a paused sandbox, the source node calls Machine::Export() and the target node calls
// Backend::Import().
//
// To add a backend:
// 1. Implement Backend and Machine in a new folder beside container/, fncall/ and vm/. The machine
//    must start the agent on the environment's layers, and give agent::ClientPoller a socket to it.
//    Give the folder a CMakeLists.txt, list it before api in launcher/CMakeLists.txt, and add it to
//    USES in launcher/api/CMakeLists.txt.
// 2. Add the backend, under the name that users will ask for, to the table in
//    launcher/api/server.cc, and add that name to docs/openapi.yaml and to the help for --backend
//    in tools/dsec/run/sandbox_flags.cc.
// 3. Run tests/python/contract/ on it, by listing it in conftest.py there. Every backend must pass.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "fs/client/environment_mount.h"
#include "fs/client/read_report.h"
#include "launcher/agent/client.h"
#include "launcher/container/system_settings.h"
#include "launcher/limits/limits.h"
#include "launcher/network/network.h"
#include "layerstore/core/codec.h"

namespace dsec {

struct MachineSpec {
  PinnedEnvironment environment;
  Limits limits;
  CpuClass cpu_class = CpuClass::kBestEffort;
  NetworkPolicy network;
  SystemSettings system;
  std::optional<std::string> profile_from;
  bool record_profile = false;
  // The path, within the environment, of a disk image to boot. A machine that boots a disk image
  // has a console but no agent.
  std::optional<std::string> disk_image;
};

// Access to a sandbox's writable layer, valid only while nothing writes to the layer.
struct WritableLayer {
  // If `inner_path` is set, `fd` is a directory and the layer is at that path below it. Otherwise
  // `fd` is a tar of the layer.
  int fd = -1;
  std::string inner_path;
  // The paths in the layer that the backend created, such as mount points. A commit omits them.
  std::vector<std::string> backend_paths;
};

// A VM's serial console, which is reached as the input and output of one of an agent's jobs.
struct Console {
  std::shared_ptr<agent::Client> link;
  uint64_t job = 0;
};

// Why a machine's agent was lost.
struct Diagnosis {
  std::string details;  // To append to the reason for the failure.
  // Whether the sandbox's own programs broke the machine, on a node that was healthy.
  bool self_inflicted = false;

  std::string Explain(const std::string& reason) const {
    return (self_inflicted ? "the sandbox broke its own machine: " : "") + reason + details;
  }
};

// A running container or VM. Destroying the object ends the machine and discards its disk. Once the
// agent has received agent::Stay, the machine outlives this process, and Backend::Adopt() can find
// it again.
//
// The const functions, except Record() and paused(), are safe for concurrent use. The caller must
// serialize all other calls.
class Machine {
 public:
  virtual ~Machine() = default;

  // Returns printable text from which Backend::Adopt() can find this machine again.
  virtual std::string Record() const = 0;
  virtual std::shared_ptr<agent::Client> agent() const = 0;

  // Reports the failed and slow layer reads in `period`, so that commands are not blamed for them.
  virtual ReadReport CheckReads(const ReadPeriod& period) const = 0;
  // Returns the v2 cgroup of the machine's processes on the node, or an empty path if it has none.
  virtual Path FindCgroup() const = 0;
  // Throws if the machine's disk has lost writes or its network has died. Both are permanent.
  virtual void CheckDiskAndNetwork() const = 0;
  // Returns true if the machine never reached its own memory limit, in which case any out-of-memory
  // kill was caused by a shortage on the node.
  virtual bool IsWithinMemoryLimit() const { return false; }
  // Call this after the connection to the agent is lost. It ends whatever still runs.
  virtual Diagnosis Diagnose() const = 0;

  virtual uint64_t max_output_bytes() const { return kMaxOutputLimit; }

  // Only a VM has an accelerator, and only a VM that is not paused has a console.
  virtual std::optional<std::string> accelerator() const { return {}; }
  virtual std::optional<Console> console() const { return {}; }

  virtual bool paused() const = 0;
  virtual void Pause() = 0;
  virtual void Resume() = 0;
  // Also resumes a paused machine, because the old policy may no longer be possible to apply. If
  // this throws, paused() tells which state the machine is in.
  virtual void SetNetwork(const NetworkPolicy& policy) = 0;

  // WithWritableLayer() and Fork() leave the machine running or paused, as they found it.
  virtual void WithWritableLayer(const std::function<void(const WritableLayer&)>& use) = 0;
  virtual std::vector<std::unique_ptr<Machine>> Fork(const MachineSpec& spec, size_t count) = 0;

  // Links or writes the files that Backend::Import() needs into `directory`, which must be on the
  // same filesystem as the server's directory. The machine must be paused.
  virtual void Export(const Path& directory) = 0;

  // Publishes the recorded profile. The machine must have been created with `record_profile`.
  virtual void PublishProfile() = 0;
  // Returns once no process runs in the machine and its layers are released. The remaining clean-up
  // happens in the background.
  virtual void Kill() = 0;
};

// Convert between a backend's own struct and the text of Machine::Record().
template <typename Record>
std::string EncodeMachineRecord(const Record& record) {
  return ToHex(Header(Record::kType) + EncodeFields(record));
}
template <typename Record>
Record DecodeMachineRecord(const std::string& text) {
  return DecodeFields<Record>(AfterHeader(Record::kType, FromHex(text).value_or("")),
                              Record::kType.name);
}

// Creates machines of one kind. Safe for concurrent use. A backend must outlive its machines.
class Backend {
 public:
  virtual ~Backend() = default;

  // Whether the node has the programs that this backend needs.
  virtual bool is_installed() const { return true; }
  // Whether a sandbox keeps one machine for life. If not, each command gets a new machine.
  virtual bool keeps_state() const { return true; }
  // Whether a sandbox's processes survive a move to another node.
  virtual bool moves_processes() const { return false; }
  virtual bool boots_disk_images() const { return false; }

  virtual std::unique_ptr<Machine> Create(const MachineSpec& spec) = 0;
  // Takes over a machine that an earlier server left, given its Record(). If the machine has died
  // meanwhile, this still succeeds, and agent()->lost() is true.
  virtual std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) = 0;
  // Creates a paused machine from the files that Machine::Export() wrote on another node. `record`
  // is the exported machine's Record().
  virtual std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                          const MachineSpec& spec) = 0;
  // Removes the machines that earlier servers left and that were not adopted. Call it before the
  // first Create().
  virtual void RemoveAbandoned() {}
  // Removes everything that no sandbox needs, such as pooled containers, before the process exits.
  virtual void Shutdown() = 0;
};

}  // namespace dsec

// What isolates a sandbox. Commands, sessions, files and ports are the agent's work, and the same
// on every backend. tests/python/contract/ is what each must pass.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fs/client/environment_mount.h"
#include "launcher/agent/client.h"
#include "launcher/backends/read_report.h"
#include "launcher/container/system_settings.h"
#include "launcher/limits/limits.h"
#include "launcher/network/network.h"

namespace dsec {

struct MachineSpec {
  PinnedEnvironment environment;
  Limits limits;
  CpuClass cpu_class = CpuClass::kBestEffort;
  NetworkPolicy network;
  SystemSettings system;
  std::optional<std::string> profile_from;
  bool record_profile = false;
  // The path in the environment of a disk to boot. Its machine has a console, and no agent.
  std::optional<std::string> disk_image;
};

// A sandbox's writable layer while nothing writes to it.
struct WritableLayer {
  // It is at `inner_path` in this directory. With no such path, this is a tar of it.
  int fd = -1;
  std::string inner_path;
  // The paths in it that the backend made, and not the sandbox.
  std::vector<std::string> ours;
};

// A serial console, as the input and output of a job.
struct Console {
  std::shared_ptr<agent::Client> link;
  uint64_t job = 0;
};

// A running container or VM. Destroying it ends it and discards its disk. Once its agent has been
// told to stay, it outlives this process, and Backend::Adopt() finds it again.
//
// Its const functions but Record() and paused() are safe for concurrent use. The rest take turns.
class Machine {
 public:
  virtual ~Machine() = default;

  // Printable text for Backend::Adopt().
  virtual std::string Record() const = 0;
  virtual std::shared_ptr<agent::Client> agent() const = 0;

  // What the node has done to it, so that its commands are not blamed.
  virtual ReadReport CheckReads(const ReadPeriod& period) const = 0;
  // For how long it has waited for any disk or layer, if that is known. It only grows.
  virtual std::optional<Duration> TimeStalled() const = 0;
  // Throws if its disk has lost writes or its network has died. Neither can be mended.
  virtual void CheckParts() const = 0;
  // Whether a process that it lost for memory was killed for a shortage of the node's.
  virtual bool IsWithinMemoryLimit() const { return false; }
  // Once its agent is lost: ends what still runs, and returns what to add to the reason.
  virtual std::string Diagnose() const = 0;

  virtual uint64_t most_output_bytes() const { return kMaxOutputLimit; }

  // A VM has these, and the second only while it is not paused.
  virtual std::optional<std::string> accelerator() const { return {}; }
  virtual std::optional<Console> console() const { return {}; }

  virtual bool paused() const = 0;
  virtual void Pause() = 0;
  virtual void Resume() = 0;
  // Resumes a paused one, whose old policy may be past applying. If it throws, ask paused().
  virtual void SetNetwork(const NetworkPolicy& policy) = 0;

  // These two leave it running or paused, as it was.
  virtual void WithWritableLayer(const std::function<void(const WritableLayer&)>& use) = 0;
  virtual std::vector<std::unique_ptr<Machine>> Fork(const MachineSpec& spec, size_t count) = 0;

  // For a paused one. Links or writes into `directory` what Backend::Import() needs. It is on the
  // server's filesystem.
  virtual void Export(const Path& directory) = 0;

  // Needs `record_profile`.
  virtual void PublishProfile() = 0;
  // Returns when nothing in it runs, and its layers are released. The rest goes in the background.
  virtual void Kill() = 0;
};

// Safe for concurrent use. It must outlive its machines.
class Backend {
 public:
  virtual ~Backend() = default;

  // Whether the node has the programs that it needs.
  virtual bool is_installed() const { return true; }
  // If not, each command gets a machine of its own.
  virtual bool keeps_state() const { return true; }
  // Whether what it imports has its processes still.
  virtual bool moves_processes() const { return false; }
  virtual bool boots_disk_images() const { return false; }

  virtual std::unique_ptr<Machine> Create(const MachineSpec& spec) = 0;
  // If it has died meanwhile, its agent is lost from the start.
  virtual std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) = 0;
  // Takes the files that Export() left on another node, whose Record() is `record`. It is paused.
  virtual std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                          const MachineSpec& spec) = 0;
  // Removes what earlier processes left, and nothing has adopted. Call it before any Create().
  virtual void RemoveAbandoned() {}
  // Removes all that no sandbox needs, before the process ends.
  virtual void Retire() = 0;
};

}  // namespace dsec

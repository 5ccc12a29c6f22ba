// A container for one command, on any root tree. Its pid 1 is a copy of this process (init.h).
#pragma once

#include <functional>
#include <string>

#include "launcher/agent/process_spec.h"
#include "launcher/container/container_init.h"
#include "launcher/container/system_settings.h"

namespace dsec {

// Our ends of the command's streams. With a terminal, `input` and `output` are both its master.
struct CommandStreams {
  Fd input;  // Empty unless the command has input.
  Fd output;
  Fd errors;  // Empty unless they are separate.
};

struct Outcome {
  // The command's, 128 plus the signal that ended it, or one of those in process_spec.h.
  int status = 0;
  // Why the status is not the command's own, if it is not.
  std::string explanation;
};

// Call Prepare(), Start() and Wait(), in that order. Only Signal() is safe from other threads.
//
// Everything in the container dies when this object is destroyed, or when the thread that made it
// ends in any way. Its mounts never show in our mount namespace.
class OneShotContainer {
 public:
  // Makes the namespaces. Needs root, and no other thread may be running. The slow ones are made
  // in the background, so do other work before Prepare().
  OneShotContainer();

  // How the root tree must show its owners.
  OwnerMapping owners() const { return bare_.owners(); }

  // Sets everything up short of running the command. `attach_root` is as for
  // ContainerInit::AttachRoot().
  CommandStreams Prepare(const std::function<void(const Path&)>& attach_root,
                         const ProcessSpec& process, const SystemSettings& settings = {});
  void Start();

  // Signals the command, or its process group.
  void Signal(int signal, bool whole_group) const;
  // Kills every process inside.
  void Kill() const;

  // Readable once the command has ended and no process is left.
  int ended_fd() const { return bare_.process.get(); }
  Outcome Wait();

 private:
  ContainerInit bare_;
  Process init_;
};

}  // namespace dsec

// The flags that say what a sandbox is like.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/container/system_settings.h"
#include "tools/common/command_line.h"
#include "tools/common/output.h"

namespace dsec {

// Each must live until the command that it was added to has run. The server judges names, so that
// a newer one may know more of them.
struct NetworkFlags {
  void AddTo(Command& command);
  // As NetworkOptions in docs/openapi.yaml.
  Json ToJson() const;

  std::optional<std::string> network;
  std::vector<std::string> allow;
};

struct SandboxFlags {
  void AddTo(Command& command);
  // Whether they ask for more than a plain container, which only a server can give.
  bool NeedServer() const;
  SystemSettings System() const;
  // As CreateRequest in docs/openapi.yaml.
  Json ToJson(const std::string& environment) const;

  std::optional<std::string> backend;
  std::optional<std::string> memory;
  std::optional<std::string> cpus;
  std::optional<std::string> disk;
  std::optional<std::string> pids;
  std::optional<std::string> cpu_class;
  std::optional<std::string> hostname;
  std::optional<std::string> shm_size;
  std::vector<std::string> ulimits;
  std::vector<std::string> added_hosts;
  NetworkFlags reach;
};

}  // namespace dsec

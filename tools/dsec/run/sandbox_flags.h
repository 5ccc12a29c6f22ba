// The flags that configure a sandbox.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/container/system_settings.h"
#include "tools/common/command_line.h"
#include "tools/common/output.h"

namespace dsec {

// Each of these structs must live until the command that it was added to has run. Names, such as a
// backend's, are checked by the server rather than here, because a newer server may know more.
struct NetworkFlags {
  void AddTo(Command& command);
  // Returns the NetworkOptions object of docs/openapi.yaml.
  Json ToJson() const;

  std::optional<std::string> network;
  std::vector<std::string> allow;
};

struct SandboxFlags {
  void AddTo(Command& command);
  // Whether the flags ask for more than a plain container, and so need a server.
  bool NeedServer() const;
  SystemSettings System() const;
  // Returns the CreateRequest object of docs/openapi.yaml.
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

#include "tools/dsec/run/sandbox_flags.h"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dsec {
namespace {

double ParseCores(std::string_view text) {
  double cores = 0;
  if (std::from_chars(text.begin(), text.end(), cores).ptr != text.end() || !std::isfinite(cores) ||
      cores <= 0) {
    Fail(ErrorKind::kUsage, "'{}' is not a number of cores; write one like 2 or 0.5", text);
  }
  return cores;
}

uint64_t ParsePids(std::string_view text) { return ParseCount(text, 1, UINT32_MAX); }

}  // namespace

void NetworkFlags::AddTo(Command& command) {
  command.Option("--network", "NAME", network, "What the sandbox can reach: none or public");
  command.Option("--allow", "TARGET", allow, "What else it can reach: HOST:PORT, CIDR or SERVICE");
}

Json NetworkFlags::ToJson() const {
  Json options = Json::object();
  if (network) options["network"] = *network;
  if (!allow.empty()) options["allow"] = allow;
  return options;
}

void SandboxFlags::AddTo(Command& command) {
  command.Option("--backend", "NAME", backend,
                 "What isolates the sandbox: fncall, container, microvm or vm");
  command.Option("--memory", "SIZE", memory, "Its limit on memory");
  command.Option("--cpus", "N", cpus, "Its limit on CPU time, in cores");
  command.Option("--disk", "SIZE", disk, "Its limit on what it writes");
  command.Option("--pids", "N", pids, "Its limit on processes and threads");
  command.Option("--class", "NAME", cpu_class, "Its CPU priority: best-effort or latency");
  command.Option("--hostname", "NAME", hostname, "Its hostname; random by default");
  command.Option("--shm-size", "SIZE", shm_size, "The size of its /dev/shm");
  command.Option("--ulimit", "NAME=SOFT[:HARD]", ulimits,
                 "A limit on each process, such as nofile=4096");
  command.Option("--add-host", "NAME=ADDRESS", added_hosts, "A line for its /etc/hosts");
  reach.AddTo(command);
}

SystemSettings SandboxFlags::System() const {
  SystemSettings settings{.hostname = hostname.value_or(""), .added_hosts = added_hosts};
  const char* flag = "--shm-size";
  try {
    if (shm_size) settings.shm_bytes = ParseSize(*shm_size);
    flag = "--ulimit";
    for (const std::string& text : ulimits) {
      const auto [name, limit] = ParseUlimit(text);
      settings.ulimits[name] = limit;
    }
  } catch (const Error& error) {
    throw error.Within(flag);
  }
  settings.Check();
  return settings;
}

bool SandboxFlags::NeedServer() const {
  return backend.value_or("container") != "container" || memory || cpus || disk || pids ||
         cpu_class || reach.network.value_or("none") != "none" || !reach.allow.empty();
}

Json SandboxFlags::ToJson(const std::string& environment) const {
  Json request = reach.ToJson();
  request["environment"] = environment;
  if (backend) request["backend"] = *backend;
  if (cpu_class) request["cpu_class"] = *cpu_class;
  const SystemSettings system = System();
  if (hostname) request["hostname"] = system.hostname;
  if (shm_size) request["shm_size"] = system.shm_bytes;
  if (!added_hosts.empty()) request["add_hosts"] = added_hosts;
  for (const auto& [name, given] : system.ulimits)
    request["ulimits"][name] = {{"soft", given.soft}, {"hard", given.hard}};
  const auto limit = [&](const char* flag, const char* field, const auto& text, const auto& parse) {
    try {
      if (text) request["limits"][field] = parse(*text);
    } catch (const Error& error) {
      throw error.Within(flag);
    }
  };
  limit("--memory", "memory_bytes", memory, ParseSize);
  limit("--cpus", "cpus", cpus, ParseCores);
  limit("--disk", "disk_bytes", disk, ParseSize);
  limit("--pids", "pids", pids, ParsePids);
  return request;
}

}  // namespace dsec

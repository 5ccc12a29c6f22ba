#include "tools/dsec/sandbox_flags.h"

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
  command.Option("--class", "NAME", cpu_class, "Its claim on the CPU: best-effort or latency");
  reach.AddTo(command);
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

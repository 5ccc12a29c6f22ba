#include "launcher/backends/fncall/backend.h"

namespace dsec {

std::unique_ptr<Machine> FnCallBackend::Create(const MachineSpec& spec) {
  const Limits& limits = spec.limits;
  Encoder kind;
  kind(spec.environment.names, limits.memory_bytes, std::to_string(limits.cpus), limits.pids,
       limits.disk_bytes, static_cast<int>(spec.cpu_class), spec.network.is_public,
       spec.network.allow, spec.profile_from, spec.system);
  const auto make = [this, spec] { return containers_.Create(spec); };
  std::unique_ptr<Machine> machine = ready_.Take(kind.Take(), make);
  return machine->agent()->lost() ? make() : std::move(machine);
}

}  // namespace dsec

// The FnCall backend, which runs each command in a fresh container.
#pragma once

#include "launcher/backends/backend.h"
#include "launcher/backends/warm_pool.h"

namespace dsec {

// Keeps started containers ready for each environment in recent use. Each container serves one call
// and is then destroyed, so nothing needs cleaning between calls.
class FnCallBackend : public Backend {
 public:
  FnCallBackend(Backend& containers, size_t pool_size, Duration idle_timeout)
      : containers_(containers), ready_(pool_size, idle_timeout) {}

  bool keeps_state() const override { return false; }
  std::unique_ptr<Machine> Create(const MachineSpec& spec) override;
  std::unique_ptr<Machine> Adopt(const std::string& record, const MachineSpec& spec) override {
    return containers_.Adopt(record, spec);
  }
  std::unique_ptr<Machine> Import(const std::string& record, const Path& directory,
                                  const MachineSpec& spec) override {
    return containers_.Import(record, directory, spec);
  }
  void Shutdown() override { ready_.Close(); }

 private:
  Backend& containers_;
  WarmPool<Machine> ready_;
};

}  // namespace dsec

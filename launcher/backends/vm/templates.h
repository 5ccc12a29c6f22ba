// VM templates: guests that were saved just after booting, so that new VMs can skip the boot.
#pragma once

#include <map>
#include <mutex>

#include "launcher/backends/vm/host.h"

namespace dsec {

// Keeps one template for each combination of kernel and hardware in recent use. Safe for concurrent
// use.
class TemplateCache {
 public:
  TemplateCache(const VmHost& host, Path directory)
      : host_(host), directory_(std::move(directory)) {}

  // Neither file ever changes. Removing them does not harm a VM that has them open.
  struct Template {
    Path ram;
    Path state;
    std::shared_ptr<void> hold;  // The files are not removed while this lives.
  };
  // Returns the template, after booting and saving a guest if there is none yet.
  Template Get(const Hardware& hardware, const BootFiles& boot);

 private:
  void Make(const Path& place, const Hardware& hardware, const BootFiles& boot) const;
  void RemoveOldest();

  const VmHost& host_;
  const Path directory_;
  std::mutex mutex_;  // Guards `held_`.
  // For each template in use, the mutex that is locked while the template is being made.
  std::map<std::string, std::weak_ptr<std::mutex>> held_;
};

}  // namespace dsec

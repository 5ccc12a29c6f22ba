#pragma once

#include <map>
#include <mutex>

#include "launcher/backends/vm/host.h"

namespace dsec {

// Guests that were saved once they had booted, one for each kernel and hardware in recent use.
// Safe for concurrent use.
class Templates {
 public:
  Templates(const VmHost& host, Path directory) : host_(host), directory_(std::move(directory)) {}

  // Neither file ever changes. A VM that has them open is not harmed by their removal.
  struct Template {
    Path ram;
    Path state;
    std::shared_ptr<void> hold;  // Until this goes, they are not removed.
  };
  // Boots and saves a guest if there is none.
  Template Get(const Hardware& hardware, const BootFiles& boot);

 private:
  void Make(const Path& place, const Hardware& hardware, const BootFiles& boot) const;
  void RemoveOldest();

  const VmHost& host_;
  const Path directory_;
  std::mutex mutex_;  // Guards the one below.
  // For those in use, a lock that is held while one is made.
  std::map<std::string, std::weak_ptr<std::mutex>> held_;
};

}  // namespace dsec

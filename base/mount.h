// Owned mounts.
#pragma once

#include <string>

#include "base/fd.h"

namespace dsec {

// A mount at a path. Destroying it detaches the mount; those who use it keep it alive.
class Mount {
 public:
  Mount() = default;
  // Takes over what is mounted at `target`.
  explicit Mount(Path target) : target_(std::move(target)) {}
  Mount(const std::string& source, const Path& target, const std::string& type,
        unsigned long flags = 0, const std::string& options = "");
  Mount(Mount&& other) noexcept : target_(other.Release()) {}
  Mount& operator=(Mount&& other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Mount();

  const Path& target() const { return target_; }
  // Leaves it mounted.
  Path Release() { return std::exchange(target_, {}); }

 private:
  Path target_;
};

// A bind mount of `path` that is attached nowhere. It ends with its descriptor, unless attached.
Fd CloneMount(const Path& path);
void AttachMount(int detached, const Path& target);

// Moves the calling thread to a mount namespace of its own, from which no mount propagates.
void EnterPrivateMountNamespace();

}  // namespace dsec

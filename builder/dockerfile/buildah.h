// Runs Buildah, which does the building of Dockerfiles.
#pragma once

#include "base/files.h"
#include "base/process.h"
#include "builder/oci/saved_image.h"

namespace dsec {

// Buildah gets a storage of its own. So a build depends on nothing that someone left in the
// machine's storage, and we may empty ours. Safe for concurrent use, also by several processes.
class Buildah {
 public:
  // Short image names mean what they mean to Docker. `mirrors` are tried for its default registry.
  Buildah(Path directory, const std::vector<std::string>& mirrors);

  // Keeps the storage from being emptied until the result is closed. If the disk is nearly full,
  // this first empties it.
  [[nodiscard]] Fd UseStorage(const Tick& tick) const;
  // Waits until no thread or process holds `key`, and holds it until the result is closed.
  [[nodiscard]] Fd Lock(const Digest& key, const Tick& tick) const;

  // Runs `buildah build`. `network` is private, host or none. `tick` may
  // throw to stop the build. Both output streams go to the result's `out`.
  CommandResult Build(const Path& context, std::vector<std::string> flags,
                      const std::string& network, const Tick& tick) const;
  // Puts in the storage, as `image`, what `write` leaves in an OCI layout at the path that it gets.
  void Add(const std::string& image, const std::function<void(const Path&)>& write,
           const Tick& tick) const;

  // Returns nothing if the storage lacks the image.
  std::optional<ImageConfig> Inspect(const std::string& image) const;
  // The result must not outlive this object. Its layers are copied out only when one is opened.
  Image Open(const std::string& image, const std::optional<Platform>& platform) const;

 private:
  std::vector<std::string> CommandLine(const std::vector<std::string>& arguments) const;
  CommandResult Try(const std::vector<std::string>& command, const Tick& tick,
                    const Path& directory = {}) const;
  // Returns the output. Throws if the command fails.
  std::string Run(const std::vector<std::string>& arguments, const Tick& tick,
                  const Path& directory = {}) const;
  Fd LockByte(uint64_t offset, short type, const Tick& tick) const;

  const Path directory_;
  const bool has_mirrors_;
  const TemporaryDirectory registries_;
  std::map<std::string, std::string> variables_;
};

// Returns the cause from the output of a command that failed.
std::string ReasonOfBuildah(std::string_view output);

}  // namespace dsec

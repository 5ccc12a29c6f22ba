// Builds Dockerfiles, and publishes each as an environment.
#pragma once

#include "builder/dockerfile/buildah.h"
#include "builder/oci/image_source.h"
#include "builder/oci/importer.h"
#include "builder/oci_export/exporter.h"

namespace dsec {

// The flags of `mkdsec-layer import` that concern builds, as the user wrote them.
struct DockerfileOptions {
  std::vector<std::string> arguments;  // K=V, or K to take our own variable.
  std::vector<std::string> secrets;
  std::vector<std::string> contexts;  // NAME=ENV
  std::optional<std::string> target;
  std::optional<std::string> network;
  std::vector<std::string> mirrors;
  bool plain_http = false;
};

// Safe for concurrent use.
class DockerfileImporter {
 public:
  // `directory` is for Buildah's storage. `show_output` gets what a failed step printed.
  DockerfileImporter(const StoreList& stores, Importer& importer, const Path& directory,
                     const DockerfileOptions& options, std::optional<Platform> platform,
                     std::function<void(const std::string&)> show_output);

  // Builds nothing if the store has the result of a build with the same input.
  ImportResult Import(const ImageSource& source, const ImportOptions& options, const Tick& tick);

 private:
  // An environment that a Dockerfile may name.
  struct Context {
    std::string name;
    Environment environment;
    Digest digest;
  };

  std::optional<ImportResult> Reuse(const Digest& fingerprint, const ImportOptions& options);
  ImportResult Build(const Path& directory, const Path& file, ImportOptions options,
                     const Tick& tick);
  // Puts the context in Buildah's storage, and returns the digests that its layers have there.
  std::vector<Digest> Provide(const Context& context, const Tick& tick);

  ObjectStore& store_;
  Importer& importer_;
  Exporter exporter_;
  const Buildah buildah_;
  const std::optional<Platform> platform_;
  const std::string network_;
  const std::function<void(const std::string&)> show_output_;
  std::vector<Context> contexts_;
  std::vector<std::string> flags_;           // They decide the result.
  std::vector<std::string> fetching_flags_;  // They decide what a build can reach and use.
};

}  // namespace dsec

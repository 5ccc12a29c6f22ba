// The JSON documents that describe an image, in OCI's and Docker's spellings. The parsers throw
// kDamaged on a malformed one, and name it by `what`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "builder/oci/platform.h"
#include "layerstore/core/digest.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Registries accept manifests of 4 MiB. The index of a layout with 100,000 images has about 25.
constexpr uint64_t kMaxDocumentSize = 32 * kMiB;

struct Descriptor {
  Digest digest;
  uint64_t size = 0;
  std::optional<Platform> platform;
  std::string tag;        // In a layout. Some tools put a whole reference here.
  std::string reference;  // In a layout that Docker or containerd wrote.
};

// An index of images, or else the manifest of one.
struct ImageManifest {
  static ImageManifest Parse(std::string_view text, const std::string& what);

  std::vector<Descriptor> entries;   // Without attestations and other artifacts.
  std::optional<Descriptor> config;  // Absent in an index.
  std::vector<Descriptor> layers;
};

struct ImageConfig {
  static ImageConfig Parse(std::string_view text, const std::string& what);
  // From a Docker daemon's answer to "inspect".
  static ImageConfig ParseInspection(std::string_view text, const std::string& what);

  std::string id;  // From a daemon alone.
  Platform platform;
  ProcessDefaults defaults;
  std::vector<Digest> diff_ids;
  std::vector<std::string> volumes;
  std::string whole;  // As JSON with one spelling, without the list and history of its layers.
};

// One image in the manifest.json of `docker save`.
struct SavedImage {
  static std::vector<SavedImage> ParseAll(std::string_view text, const std::string& what);

  std::vector<std::string> references;
  // Names in the archive.
  std::string config;
  std::vector<std::string> layers;
};

// The message in the body of a registry's or a daemon's refusal, as " (MESSAGE)", or else nothing.
std::string ServerMessage(std::string_view body);

}  // namespace dsec

// Parses the JSON documents that describe an image, in OCI's and Docker's formats. If a document is
// malformed, its parser throws kDamaged and names the document by `what`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "builder/oci/platform.h"
#include "layerstore/core/digest.h"
#include "layerstore/core/process_defaults.h"

namespace dsec {

// Registries accept manifests of 4 MiB. The index of a layout with 100,000 images is about 25 MiB.
constexpr uint64_t kMaxDocumentSize = 32 * kMiB;

struct Descriptor {
  Digest digest;
  uint64_t size = 0;
  std::optional<Platform> platform;
  std::string tag;        // Set in a layout. Some tools put a whole reference here.
  std::string reference;  // Set in a layout that Docker or containerd wrote.
};

// Either an index of images, or the manifest of one image.
struct ImageManifest {
  static ImageManifest Parse(std::string_view text, const std::string& what);

  std::vector<Descriptor> entries;   // Without attestations and other artifacts.
  std::optional<Descriptor> config;  // Absent in an index.
  std::vector<Descriptor> layers;
};

struct ImageConfig {
  static ImageConfig Parse(std::string_view text, const std::string& what);
  // Parses a Docker daemon's response to "inspect".
  static ImageConfig ParseInspection(std::string_view text, const std::string& what);

  std::string id;  // Set only by ParseInspection().
  Platform platform;
  ProcessDefaults defaults;
  std::vector<Digest> diff_ids;
  std::vector<std::string> volumes;
  std::string whole;  // Canonical JSON, without the list of layers and their history.
};

// One image in the manifest.json of `docker save`.
struct SavedImage {
  static std::vector<SavedImage> ParseAll(std::string_view text, const std::string& what);

  std::vector<std::string> references;
  // These are file names in the archive.
  std::string config;
  std::vector<std::string> layers;
};

// Extracts the message from the body of a registry's or daemon's error response. Returns "
// (MESSAGE)", or an empty string if there is none.
std::string ServerMessage(std::string_view body);

}  // namespace dsec

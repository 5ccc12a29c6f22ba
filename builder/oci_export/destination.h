// Where `mkdsec-layer export` writes a container image.
#pragma once

#include <map>
#include <mutex>

#include "builder/oci/image_source.h"

namespace dsec {

struct Destination {
  // Whether `text` is meant as a destination, and not as the name of a file.
  static bool IsMeant(std::string_view text);
  // docker://REF, oci:DIR[:TAG], oci-archive:FILE[:TAG] or docker-archive:FILE[:REF]. Anything else
  // is a usage error. A missing TAG or REF is made from `environment`.
  static Destination Parse(std::string_view text, const std::string& environment);

  // Equal for two destinations that would overwrite each other.
  std::string Identity() const;
  bool IsStandardOutput() const { return place.path() == "-"; }

  ImageSource place;
  std::string name;  // For ImageSink::Name().
};

// Opens destinations, so that images which go to one file share its sink. Safe for concurrent use.
class ImageSinks {
 public:
  explicit ImageSinks(bool plain_http) : registries_(plain_http, {}) {}

  std::shared_ptr<ImageSink> Open(const Destination& destination);
  // Completes the archives.
  void Finish();

 private:
  const Registries registries_;
  std::mutex mutex_;
  std::map<Path, std::shared_ptr<ImageSink>> files_;
};

}  // namespace dsec

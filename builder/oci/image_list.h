// A file of images to import, with lines of "SOURCE [NAME]".
#pragma once

#include "builder/oci/image_source.h"

namespace dsec {

struct ListedImage {
  size_t line = 0;
  std::string source;
  std::optional<LayerRef> name;  // Absent if the image's own files will give it.
  std::string error;             // What is wrong with the line, if anything.
};

// Skips blank lines, comments and lines that repeat an earlier one.
std::vector<ListedImage> ParseImageList(std::string_view file);

// Keeps two images of one list from taking the same name.
class NameClaims {
 public:
  // Returns false if the same source has the name already, and throws if another has.
  bool Claim(const ListedImage& image);

 private:
  std::map<std::string, ListedImage> holders_;
};

}  // namespace dsec

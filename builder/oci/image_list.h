// Parses the list for `mkdsec-layer import --from-file`, whose lines are "SOURCE [NAME]".
#pragma once

#include "builder/oci/image_source.h"

namespace dsec {

struct ListedImage {
  size_t line = 0;
  std::string source;
  std::optional<LayerRef> name;  // Absent if the name will come from the image's files.
  std::string error;             // What is wrong with the line, if anything.
};

// Returns a line of a list without its comment and the blanks around it.
std::string_view ContentOfLine(std::string_view line);

// Skips blank lines, comments and repeated lines. Throws if the file is not UTF-8 text.
std::vector<ListedImage> ParseImageList(std::string_view file);

// Keeps two images of one list from taking the same name.
class NameClaims {
 public:
  // Returns false if the same source already has the name. Throws if a different source has it.
  bool Claim(const ListedImage& image);

 private:
  std::map<std::string, ListedImage> holders_;
};

}  // namespace dsec

#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// Keeps the node's own paths out of what clients are told. Safe for concurrent use.
class Redactor {
 public:
  Redactor(const Path& root, const std::vector<std::string>& stores);

  std::string operator()(std::string message) const;

 private:
  void Hide(std::string place, const std::string& stand_in);

  // Longest first, since a store may lie in the root.
  std::vector<std::pair<std::string, std::string>> stand_ins_;
};

}  // namespace dsec

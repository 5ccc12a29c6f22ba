// Keeps the node's own paths and store addresses out of messages to clients.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec {

// Replaces them with placeholders such as "[root]". Safe for concurrent use.
class Redactor {
 public:
  Redactor(const Path& root, const std::vector<std::string>& stores);

  std::string operator()(std::string message) const;

 private:
  void Hide(std::string path, const std::string& placeholder);

  // Sorted longest first, because a store may lie inside the root.
  std::vector<std::pair<std::string, std::string>> placeholders_;
};

}  // namespace dsec

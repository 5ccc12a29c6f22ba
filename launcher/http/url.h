// The path and the query of a request.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace dsec::http {

// Any bytes, as one part of a path or one name or value of a query.
std::string PercentEncode(std::string_view bytes);

struct Target {
  // Throws kUsage.
  static Target Parse(std::string_view text);

  std::vector<std::string> path;
  std::multimap<std::string, std::string> query;
};

}  // namespace dsec::http

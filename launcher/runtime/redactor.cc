#include "launcher/runtime/redactor.h"

#include <fmt/core.h>

#include <algorithm>

namespace dsec {

Redactor::Redactor(const Path& root, const std::vector<std::string>& stores) {
  Hide(root, "[root]");
  for (size_t i = 0; i < stores.size(); ++i) {
    const std::string& store = stores[i];
    // Messages omit a URL's password, so match only the part after the credentials.
    const size_t user_end = store.starts_with('/') ? std::string::npos : store.rfind('@');
    Hide(user_end == std::string::npos ? store : store.substr(user_end + 1),
         fmt::format("[store {}]", i + 1));
  }
  std::ranges::sort(placeholders_, std::greater(),
                    [](const auto& entry) { return entry.first.size(); });
}

void Redactor::Hide(std::string path, const std::string& placeholder) {
  while (path.ends_with('/')) path.pop_back();
  if (path.empty()) return;
  std::error_code absent;
  if (const Path real = std::filesystem::canonical(path, absent); !absent && real != "/")
    placeholders_.emplace_back(real, placeholder);
  placeholders_.emplace_back(std::move(path), placeholder);
}

std::string Redactor::operator()(std::string message) const {
  for (const auto& [path, placeholder] : placeholders_) {
    for (size_t at = 0; (at = message.find(path, at)) != std::string::npos;
         at += placeholder.size())
      message.replace(at, path.size(), placeholder);
  }
  return message;
}

}  // namespace dsec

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
  std::ranges::sort(stand_ins_, std::greater(),
                    [](const auto& entry) { return entry.first.size(); });
}

void Redactor::Hide(std::string place, const std::string& stand_in) {
  while (place.ends_with('/')) place.pop_back();
  if (place.empty()) return;
  std::error_code absent;
  if (const Path real = std::filesystem::canonical(place, absent); !absent && real != "/")
    stand_ins_.emplace_back(real, stand_in);
  stand_ins_.emplace_back(std::move(place), stand_in);
}

std::string Redactor::operator()(std::string message) const {
  for (const auto& [place, stand_in] : stand_ins_) {
    for (size_t at = 0; (at = message.find(place, at)) != std::string::npos; at += stand_in.size())
      message.replace(at, place.size(), stand_in);
  }
  return message;
}

}  // namespace dsec

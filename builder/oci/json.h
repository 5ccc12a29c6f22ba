// Reading JSON that others wrote. Whatever is malformed throws kDamaged, in words that never quote
// the text, which may hold a secret.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

nlohmann::json ParseJson(std::string_view text);

// In these, a member that is absent or null counts as empty.
const nlohmann::json& ObjectAt(const nlohmann::json& object, const std::string& key);
const nlohmann::json& ArrayAt(const nlohmann::json& object, const std::string& key);
std::string TextAt(const nlohmann::json& object, const std::string& key);
// A lone string counts as a list of one, as it does for Docker.
std::vector<std::string> TextsAt(const nlohmann::json& object, const std::string& key);

}  // namespace dsec

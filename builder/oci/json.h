// Reads untrusted JSON. Malformed input throws kDamaged. The messages never quote the input,
// because it may hold a secret.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace dsec {

nlohmann::json ParseJson(std::string_view text);

// These accessors treat an absent or null member as empty.
const nlohmann::json& ObjectAt(const nlohmann::json& object, const std::string& key);
const nlohmann::json& ArrayAt(const nlohmann::json& object, const std::string& key);
std::string TextAt(const nlohmann::json& object, const std::string& key);
// A lone string counts as a list of one, as it does for Docker.
std::vector<std::string> TextsAt(const nlohmann::json& object, const std::string& key);

}  // namespace dsec

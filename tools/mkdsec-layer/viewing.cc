#include "tools/mkdsec-layer/viewing.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "layerstore/read/resolve.h"
#include "tools/common/output.h"

namespace dsec {

StoredTree LoadTree(const std::string& environment, const SettingFlags& flags) {
  const StoreList stores = OpenStores(LoadSettings(flags).stores);
  return {stores, Resolve(ParseEnvironment(environment), stores)};
}

void FailMissing(const std::string& environment, const std::string& path) {
  Fail(ErrorKind::kNotFound, "{} leads to nothing in {}; see what is there with `mkdsec-layer ls`",
       path, environment);
}

Json DescribeDefaults(const ProcessDefaults& defaults) {
  const auto or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  return {{"env", defaults.variables},           {"path_prepend", defaults.PathFront()},
          {"path_append", defaults.PathBack()},  {"workdir", or_null(defaults.directory)},
          {"user", or_null(defaults.user)},      {"entrypoint", or_null(defaults.entrypoint)},
          {"command", or_null(defaults.command)}};
}

Json DescribeImageConfiguration(const Environment& environment) {
  return environment.image_configuration.empty() ? Json()
                                                 : Json::parse(environment.image_configuration);
}

std::string JsonMember(std::string_view key, std::string_view bytes) {
  std::string member = fmt::format(
      R"("{}": {})", key, Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
  if (!IsUtf8(bytes)) member += fmt::format(R"(, "{}_hex": "{}")", key, ToHex(bytes));
  return member;
}

void JsonArrayPrinter::Add(std::string_view item) {
  fmt::print("{}\n  {}", std::exchange(empty_, false) ? '[' : ',', item);
}

void JsonArrayPrinter::End() const { fmt::print("{}]", empty_ ? '[' : '\n'); }

}  // namespace dsec

#include "launcher/backends/vm/boot/records/kernel_record.h"

#include <nlohmann/json.hpp>

#include <cstring>
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

// Increase this when the format changes, and also when guests need another driver.
constexpr int kVersion = 1;

KernelRecord Decode(const std::string& text, const Path& path) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (json.at("version") != kVersion) {
      Fail(ErrorKind::kDamaged, "{} is from another version of DSec", path.native());
    }
    KernelRecord record;
    json.at("release").get_to(record.release);
    json.at("image").get_to(record.image);
    json.at("modules").get_to(record.modules);
    json.at("has_pmem").get_to(record.has_pmem);
    json.at("has_damon_reclaim").get_to(record.has_damon_reclaim);
    record.engine_modules = json.value("engine_modules", record.engine_modules);
    return record;
  } catch (const nlohmann::json::exception&) {
    Fail(ErrorKind::kDamaged, "{} is damaged", path.native());
  }
}

}  // namespace

bool KernelRecord::CanUseDax() const {
  return has_pmem && strverscmp(release.c_str(), "6.15") >= 0;
}

std::vector<std::string> KernelRecord::Files() const {
  if (release.empty()) return {};
  std::vector<std::string> files = {image};
  for (const auto& [name, file] : modules) files.push_back(file);
  for (const auto& [name, file] : engine_modules) files.push_back(file);
  return files;
}

std::string KernelRecord::Encode() const {
  nlohmann::json json = {{"version", kVersion},  {"release", release},
                         {"image", image},       {"modules", nlohmann::json::array()},
                         {"has_pmem", has_pmem}, {"has_damon_reclaim", has_damon_reclaim}};
  for (const auto& [name, file] : modules) json["modules"].push_back({Printable(name), file});
  for (const auto& [name, file] : engine_modules)
    json["engine_modules"].push_back({Printable(name), file});
  return json.dump() + "\n";
}

std::optional<KernelRecord> ReadKernelRecord(const Path& path) {
  const std::optional<std::string> text = ReadFileIfExists(path);
  if (!text) return std::nullopt;
  KernelRecord record = Decode(*text, path);
  for (const std::string& file : record.Files()) {
    if (!FromHex(file) || !std::filesystem::is_regular_file(path.parent_path() / file)) {
      Fail(ErrorKind::kDamaged, "{} lacks its file {}", path.native(), Printable(file));
    }
  }
  return record;
}

}  // namespace dsec

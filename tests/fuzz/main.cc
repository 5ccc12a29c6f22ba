#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "tests/fuzz/target.h"

namespace dsec {
namespace {

const std::vector<FuzzTarget>& Targets() {
  static const std::vector<FuzzTarget> targets = [] {
    std::vector<FuzzTarget> all = ObjectTargets();
    all.push_back(ImageTarget());
    return all;
  }();
  return targets;
}

void WriteSeeds(std::string_view directory) {
  for (size_t index = 0; index < Targets().size(); ++index) {
    const FuzzTarget& target = Targets()[index];
    for (size_t i = 0; i < target.seeds.size(); ++i) {
      // This throws if the seed is refused, and so would exercise nothing.
      target.run(target.seeds[i]);
      std::ofstream file(fmt::format("{}/seed-{}-{}", directory, target.name, i));
      file << static_cast<char>(index) << target.seeds[i] << std::flush;
      Expect(file.good());
    }
  }
}

}  // namespace

void Expect(bool condition, std::source_location where) {
  if (condition) return;
  fmt::print(stderr, "{}:{}: this does not hold\n", where.file_name(), where.line());
  std::abort();
}

}  // namespace dsec

// libFuzzer leaves flags with two dashes to us.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  constexpr std::string_view kFlag = "--write-seeds=";
  for (int i = 1; i < *argc; ++i) {
    const std::string_view argument = (*argv)[i];
    if (argument.starts_with(kFlag)) dsec::WriteSeeds(argument.substr(kFlag.size()));
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto& targets = dsec::Targets();
  if (size == 0 || data[0] >= targets.size()) return -1;
  try {
    targets[data[0]].run({reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const dsec::Error& error) {
    dsec::Expect(*error.what() != '\0');
  }
  return 0;
}

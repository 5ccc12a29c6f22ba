#include "fs/client/hold.h"

#include "base/files.h"

namespace dsec {

std::vector<Hold> ReadHolds(const Path& directory) {
  std::vector<Hold> holds;
  for (const std::string& name : ListDirectory(directory)) {
    if (name.starts_with('.')) continue;
    BestEffort([&] { holds.push_back(DecodeSealed<Hold>(ReadFile(directory / name))); });
  }
  return holds;
}

}  // namespace dsec

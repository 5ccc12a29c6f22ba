#include "benchmarks/harness/trial_store.h"

namespace dsec {

Sample TrialStore::Build(const std::string& layer, const Path& source,
                         const std::function<void(int fd)>& feed) const {
  const double before = BytesUnder(path());
  Launch build = BuildCommand(path(), layer, source);
  build.feed = feed;
  Sample sample = Measure(build);
  sample.details["added_bytes"] = BytesUnder(path()) - before;
  return sample;
}

Launch TrialStore::Command(Words command) const {
  command[0] = Program(command[0]);
  return {std::move(command), {{"DSEC_STORE", path()}, {"DSEC_ROOT", builder_root()}}};
}

double BytesUnder(const Path& directory) {
  double bytes = 0;
  if (!exists(directory)) return bytes;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file()) bytes += static_cast<double>(entry.file_size());
  }
  return bytes;
}

}  // namespace dsec

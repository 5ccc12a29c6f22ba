#include "benchmarks/baselines/archives.h"

#include "benchmarks/baselines/http_client.h"
#include "benchmarks/harness/measure.h"

namespace dsec {
namespace {

Words Tar(const Path& tree, const Words& more) {
  Words command = {"tar", "--numeric-owner", "--xattrs", "--xattrs-include=*", "-C", tree};
  command.insert(command.end(), more.begin(), more.end());
  return command;
}

}  // namespace

void MakeTar(const Path& tree, const Path& tar) {
  Measure({Tar(tree, {"--sparse", "--sort=name", "-cf", tar, "."})});
}

void Compress(const Path& tar, const std::string& format, const Path& archive) {
  Measure({{"sh", "-c", R"("$0" <"$1" >"$2")", format == kTarGz ? "gzip" : "zstd", tar, archive}});
}

void Unpack(const Path& tar, const Path& tree) { Measure({Tar(tree, {"-xf", tar})}); }

Sample Pull(const std::string& url, const Path& tree) {
  return Measure({.command = Tar(tree, {url.ends_with(kTarGz) ? "--gzip" : "--zstd", "-xf", "-"}),
                  .feed = [&](int fd) { Download(url, fd); }});
}

}  // namespace dsec

#include "builder/build.h"

#include <sys/stat.h>
#include <unistd.h>

#include "builder/erofs_writer.h"
#include "builder/sources.h"
#include "layerstore/resolve.h"
#include "layerstore/stored_layer.h"

namespace dsec {
namespace {

// Opened before the store is touched, so that a wrong path changes nothing.
Fd OpenSource(const std::string& source) {
  if (source == "-") {
    if (isatty(STDIN_FILENO) != 0) Fail(ErrorKind::kUsage, "pipe a tar to standard input for '-'");
    return Duplicate(STDIN_FILENO);
  }
  Fd file(open(source.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) Fail("{} does not exist; give a directory, a tar, or -", source);
  Check(file.get(), "cannot open {}", source);
  return file;
}

void ReadSource(const std::string& source, const Fd& file, const SourceSink& sink) {
  const std::string name = source == "-" ? "standard input" : source;
  try {
    struct stat status{};
    Check(fstat(file.get(), &status), "cannot examine it");
    if (S_ISDIR(status.st_mode)) {
      ReadDirectory(PathOfFd(file.get()), sink);
    } else {
      ReadTar(StreamOfFile(file.get(), sink.tick), sink);
    }
  } catch (const Error& error) {
    throw error.Within(name);
  }
}

}  // namespace

Digest BuildLayer(const StoreList& stores, const BuildOptions& options) {
  if (options.tag.kind() == Kind::kEnvironment) {
    Fail(ErrorKind::kUsage, "{} names an environment; make those with `mkdsec-layer compose`",
         options.tag.Label());
  }
  const Clock::time_point start = Clock::now();
  const Fd source = OpenSource(options.source);
  Environment on;
  std::optional<StoredTree> lower;
  if (!options.on.empty()) {
    on = Resolve(options.on, stores);
    lower.emplace(stores, on);
  }
  ObjectStore& store = *stores.front();
  PackWriter packs(store);
  std::optional<LowerTree> below;
  if (lower) below.emplace(*lower, [&](const PackId& pack) { return packs.IndexOf(pack); });
  FileTree tree({options.prefix, below ? &*below : nullptr});

  PrepareStore(store);
  const Condemned condemned(store);
  const std::optional<Digest> predecessor = FindNewest(store, options.tag);
  if (predecessor && !options.fresh) packs.ReuseLayer(*predecessor, condemned);
  {
    ContentWriter content(packs, options.threads);
    const auto tick = [&] {
      if (!options.on_progress) return;
      options.on_progress({tree.entry_count(), content.bytes_read(), packs.written_bytes()});
    };
    ReadSource(options.source, source, {tree, content, tick});
    content.Finish();
    // Ctrl-C also ends the writer of a pipe, whose tar may then look whole.
    tick();
  }
  const bool is_snapshot = options.tag.kind() == Kind::kSnapshot;
  const NewLayer layer = LayOutLayer(tree.root(), packs.packs(),
                                     is_snapshot ? on.LayerDigests() : std::vector<Digest>());

  try {
    CheckTagIsFree(store, options.tag, layer.digest, options.force);
    if (Clock::now() - start > kLongestBuild) {
      Fail("a build may take {} hours at most; split the source", kLongestBuild.count());
    }
    if (options.fresh || !HasWholeLayer(store, layer.digest, condemned)) {
      WriteLayer(store, layer, [&] { packs.Keep(); });
    }
    TagLayer(store, options.tag, layer.digest, options.force);
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
  return layer.digest;
}

}  // namespace dsec

#include "builder/layer/build.h"

#include <sys/stat.h>
#include <unistd.h>

#include "builder/erofs/erofs_writer.h"
#include "builder/sources/sources.h"
#include "builder/tree/borrowed_chunks.h"
#include "builder/tree/lower_tree.h"
#include "layerstore/format/sha256.h"
#include "layerstore/publish/mend.h"
#include "layerstore/read/resolve.h"
#include "layerstore/read/stored_layer.h"

namespace dsec {
namespace {

// The source is opened before the store is touched, so that a wrong path changes nothing.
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

void CheckUsage(const BuildOptions& options) {
  if (options.tag.kind() == Kind::kEnvironment) {
    Fail(ErrorKind::kUsage, "{} names an environment; make those with `mkdsec-layer compose`",
         options.tag.Label());
  }
  if (options.from_upper && options.on.empty()) {
    Fail(ErrorKind::kUsage,
         "--from-upper needs --on, with the environment that was mounted below the writable layer");
  }
  if (options.from_upper && !options.prefix.empty()) {
    Fail(ErrorKind::kUsage, "a writable layer stays where it was mounted; leave out --prefix");
  }
  if (!options.from_upper && !options.selection.KeepsAll()) {
    Fail(ErrorKind::kUsage, "--only and --omit need --from-upper; other sources take --exclude");
  }
}

// Returns the directory that the prefix names. The tree must not hold anything else yet.
const TreeNode& TopOfSource(const TreeNode& root) {
  return root.entries.empty() ? root : TopOfSource(*root.entries.begin()->second);
}

// Gives `owner` to the source's directories that had no entry of their own. A tar need not list its
// directories, and `git archive` does not list the root.
void OwnImpliedDirectories(const TreeNode& directory, const TreeNode& top, bool in_source,
                           const Owner& owner) {
  for (const auto& [name, node] : directory.entries) {
    const bool node_in_source = in_source || &directory == &top || node == &top;
    if (node_in_source && node->implied) {
      node->attributes.uid = owner.uid;
      node->attributes.gid = owner.gid;
    }
    OwnImpliedDirectories(*node, top, node_in_source, owner);
  }
}

// `mounted_on` is null unless the source is a writable layer.
void ReadSource(const BuildOptions& options, const Fd& file, const MergedTree* mounted_on,
                const SourceSink& sink) {
  const std::string name = options.source == "-" ? "standard input" : options.source;
  try {
    struct stat status{};
    Check(fstat(file.get(), &status), "cannot examine the source");
    if (mounted_on != nullptr && S_ISDIR(status.st_mode)) {
      ReadWritableLayer(PathOfFd(file.get()), *mounted_on, options.selection, sink);
    } else if (mounted_on != nullptr) {
      ReadWritableLayer(StreamOfFile(file.get(), sink.tick), *mounted_on, options.selection, sink);
    } else if (S_ISDIR(status.st_mode)) {
      ReadDirectory(PathOfFd(file.get()), sink);
    } else if (IsErofsImage(file.get())) {
      ReadErofsImage(file.get(), sink);
    } else {
      ReadTar(StreamOfFile(file.get(), sink.tick), sink);
    }
  } catch (const Error& error) {
    throw error.Within(name);
  }
}

}  // namespace

Digest BuildLayer(const StoreList& stores, const BuildOptions& options) {
  CheckUsage(options);
  const Fd source = OpenSource(options.source);
  Environment on;
  std::optional<StoredTree> lower;
  if (!options.on.empty()) {
    on = Resolve(options.on, stores);
    lower.emplace(stores, on);
  }
  ObjectStore& store = *stores.front();
  PrepareStore(store);
  ChunkChecker checker(store);
  Deduplicator deduplicator(checker, options.index_copies, options.fresh);
  PackWriter packs(deduplicator.log());
  std::optional<LowerTree> below;
  std::set<PackId> borrowed;
  if (lower)
    below.emplace(*lower,
                  [&](const PackId& pack) { return packs.IndexOf(*borrowed.insert(pack).first); });
  FileTree tree({options.prefix, below ? &*below : nullptr, options.from_upper});
  const TreeNode& top = TopOfSource(tree.root());

  deduplicator.AddPredecessorOf(options.tag);
  {
    ContentWriter content(deduplicator, packs, options.threads);
    const auto tick = [&] {
      if (!options.on_progress) return;
      options.on_progress({tree.entry_count(), content.bytes_read(), packs.written_bytes()});
    };
    ReadSource(options, source, options.from_upper ? &lower->merged() : nullptr,
               {tree, content, tick, options.rules});
    content.Finish();
    // Check for an interrupt once more. Ctrl-C also kills the program that writes to our pipe, and
    // its truncated tar may look complete.
    tick();
  }
  if (options.rules.owner) OwnImpliedDirectories(tree.root(), top, false, *options.rules.owner);
  const bool is_snapshot = options.tag.kind() == Kind::kSnapshot;
  NewLayer layer = LayOutLayer(tree.root(), packs.packs(),
                               is_snapshot ? on.LayerDigests() : std::vector<Digest>());

  if (!options.project.empty()) {
    layer.manifest.project = options.project;
    layer.digest = layer.locations.layer = Sha256(layer.manifest.Encode());
  }
  try {
    CheckTagIsFree(store, options.tag, layer.digest, options.force);
    deduplicator.condemned().CheckWithin(kLongestBuild);
    if (options.fresh || !HasWholeLayer(checker, layer.digest, deduplicator.condemned())) {
      if (lower) CopyMissingLowerChunks(layer, *lower, borrowed, checker, packs);
      WriteLayer(store, layer, [&] { packs.Keep(); });
    }
    // Check a snapshot's lower layers here. If one has been garbage collected during the build,
    // Publish() would assume that it is in another store.
    for (size_t i = 0; is_snapshot && lower && i < lower->layer_count(); ++i) {
      if (&lower->layer(i).store() == &store) SecureTarget(store, {lower->layer(i).name()});
    }
    Publish(store, Ref::Now(options.tag.PinnedTo(layer.digest)), options.force, options.project);
  } catch (const Error& error) {
    throw error.Within("store " + store.Name());
  }
  RepairOtherLayers(checker, {layer.digest});
  return layer.digest;
}

}  // namespace dsec

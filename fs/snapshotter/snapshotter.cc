#include "fs/snapshotter/snapshotter.h"

#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "fs/client/hold.h"
#include "fs/client/node_client.h"
#include "fs/snapshotter/chain_finder.h"
#include "fs/snapshotter/lazy_mounts.h"
#include "fs/snapshotter/snapshot_table.h"
#include "layerstore/core/store_address.h"

namespace dsec {
namespace {

// An engine makes and removes several snapshots to start one container. This keeps them one job.
constexpr Duration kIdleBeforeUnmount = std::chrono::seconds(2);
constexpr const char* kEngine = "a container engine";

SnapshotUsage MeasureTree(const Path& directory) {
  std::string root = directory;
  char* const roots[] = {root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(
      fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, nullptr), fts_close);
  if (!walk) FailErrno("cannot read {}", root);
  SnapshotUsage usage;
  std::set<ino_t> linked;
  while (const FTSENT* entry = fts_read(walk.get())) {
    if (entry->fts_info == FTS_DP || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR)
      continue;
    const struct stat& status = *entry->fts_statp;
    if (!S_ISDIR(status.st_mode) && status.st_nlink > 1 && !linked.insert(status.st_ino).second)
      continue;
    usage.bytes += status.st_blocks * S_BLKSIZE;
    ++usage.inodes;
  }
  return usage;
}

}  // namespace

struct Snapshotter::State {
  explicit State(const MountOptions& usual)
      : root(usual.root),
        addresses(AddressesOf(usual.stores)),
        table(root.snapshots()),
        chains(OpenStores(usual.stores)),
        mounts(usual) {}

  Path FilesOf(const Snapshot& snapshot) const { return table.DirectoryOf(snapshot.id) / "fs"; }

  // Returns the directories below `snapshot`, top first, and mounts those of a lazy ancestor.
  std::vector<std::string> LowerOf(const Snapshot& snapshot) {
    std::vector<std::string> lower;
    for (const Snapshot& ancestor : table.Ancestors(snapshot)) {
      if (!ancestor.is_lazy()) {
        lower.push_back(FilesOf(ancestor));
        continue;
      }
      try {
        std::ranges::copy(
            mounts.Ensure(ancestor, table.DirectoryOf(ancestor.id), snapshot.is_for_unpacking),
            std::back_inserter(lower));
      } catch (const Error& error) {
        // To the engine, "not found" or "already exists" would be about the snapshot.
        Fail(error.kind() == ErrorKind::kUnavailable ? error.kind() : ErrorKind::kFailed,
             "DSec cannot mount the image: {}{}", error.what(),
             error.IsLoss() ? "; remove the image, and pull it again" : "");
      }
    }
    return lower;
  }

  SnapshotMount MountOf(const Snapshot& snapshot, const std::vector<std::string>& lower) const {
    const bool writes = snapshot.kind == Snapshot::kActive;
    // Overlayfs needs two directories.
    if (lower.empty()) return {"bind", FilesOf(snapshot), {writes ? "rw" : "ro", "rbind"}};
    if (!writes && lower.size() == 1) return {"bind", lower.front(), {"ro", "rbind"}};
    // With an option that it does not know, BuildKit would compare whole trees to find a change.
    SnapshotMount mount{"overlay", "overlay", {"index=off"}};
    if (writes) {
      mount.options.push_back("workdir=" + (table.DirectoryOf(snapshot.id) / "work").native());
      mount.options.push_back("upperdir=" + FilesOf(snapshot).native());
    }
    mount.options.push_back("lowerdir=" + Join(lower, ":"));
    return mount;
  }

  SnapshotMount Create(Snapshot wanted) {
    const Snapshot snapshot = table.Add(std::move(wanted));
    Cleanup undo([&] { table.Remove(snapshot.name); });
    const std::vector<std::string> lower = LowerOf(snapshot);
    // The overlay's root shows the owner of its topmost directory.
    if (struct stat below{}; !lower.empty()) {
      Check(stat(lower.front().c_str(), &below), "cannot examine {}", lower.front());
      Check(lchown(FilesOf(snapshot).c_str(), below.st_uid, below.st_gid), "cannot make {}",
            snapshot.name);
    }
    undo.Cancel();
    return MountOf(snapshot, lower);
  }

  // Keeps garbage collection away from the layers of every lazy snapshot.
  void SaveHold() {
    const std::scoped_lock lock(hold_mutex);
    holds_too_much = false;
    std::map<Digest, LayerRef> layers;
    table.ForEach([&](const Snapshot& snapshot) {
      for (const LayerRef& layer : snapshot.layers) layers.emplace(*layer.digest(), layer);
    });
    Hold hold{addresses};
    for (const auto& [digest, layer] : layers) hold.uses.push_back({layer, kEngine});
    ReplaceFile(root.holds() / "snapshotter", EncodeSealed(hold), 0600);
  }

  void UnmountUnused(Duration idle) {
    std::set<Path> needed;
    for (const Snapshot& user :
         table.List([](const Snapshot& one) { return one.kind != Snapshot::kCommitted; })) {
      // It may have been removed meanwhile, along with its ancestors.
      BestEffort([&] {
        const std::vector<Snapshot> below = table.Ancestors(user);
        if (!below.empty())
          needed.insert(
              LazyMounts::PlaceIn(table.DirectoryOf(below.back().id), user.is_for_unpacking));
      });
    }
    mounts.ReleaseAllBut(needed, idle);
  }

  const NodeRoot root;
  const std::vector<std::string> addresses;
  SnapshotTable table;
  ChainFinder chains;
  LazyMounts mounts;
  std::mutex hold_mutex;
  std::atomic<bool> holds_too_much = false;
  std::mutex cleaning_mutex;
};

Snapshotter::Snapshotter(MountOptions usual) {
  if (geteuid() != 0) Fail("the snapshotter mounts layers, which needs root; run it with sudo");
  if (usual.root.native().find_first_of(",:\\\"") != std::string::npos) {
    Fail(ErrorKind::kUsage,
         "an engine cannot mount a path with , : \\ or \" in it; choose another --root than {}",
         usual.root.native());
  }
  if (usual.driver == "fuse")
    Fail(ErrorKind::kUsage, "an engine cannot use driver=fuse; choose auto, file or loop");
  usual.user = kEngine;
  NodeRoot(usual.root).Prepare();
  state_ = std::make_unique<State>(usual);
  for (const Snapshot& lazy : state_->table.List(&Snapshot::is_lazy))
    state_->mounts.Adopt(state_->table.DirectoryOf(lazy.id));
  state_->SaveHold();
  // The daemon tells the stores what is held.
  NodeClient::Connect(state_->root);
}

Snapshotter::~Snapshotter() {
  BestEffort([this] { state_->UnmountUnused({}); });
}

SnapshotMount Snapshotter::Prepare(const std::string& key, const std::string& parent,
                                   const Labels& labels) {
  Snapshot snapshot{.name = key, .parent = parent, .labels = labels};
  const auto chain = labels.find(kChainLabel);
  if (chain != labels.end()) {
    snapshot.layers = state_->chains.Find(
        chain->second, parent.empty() ? std::vector<LayerRef>() : Stat(parent).layers);
  }
  if (!snapshot.is_lazy()) {
    // Keys arrive as NAMESPACE/N/KEY, and containerd starts those for unpacking with "extract-".
    snapshot.is_for_unpacking = chain != labels.end() || key.find("/extract-") != std::string::npos;
    return state_->Create(std::move(snapshot));
  }
  snapshot.kind = Snapshot::kCommitted;
  state_->table.Add(std::move(snapshot));
  state_->SaveHold();
  throw Error(ErrorKind::kConflict, "DSec's store has the layer " + chain->second, EEXIST);
}

SnapshotMount Snapshotter::View(const std::string& key, const std::string& parent,
                                const Labels& labels) {
  return state_->Create({.name = key, .parent = parent, .kind = Snapshot::kView, .labels = labels});
}

SnapshotMount Snapshotter::Mounts(const std::string& key) {
  const Snapshot snapshot = Stat(key);
  if (snapshot.kind == Snapshot::kCommitted)
    Fail(ErrorKind::kConflict, "snapshot {} is committed, and has no mounts", key);
  return state_->MountOf(snapshot, state_->LowerOf(snapshot));
}

void Snapshotter::Commit(const std::string& name, const std::string& key, const Labels& labels) {
  state_->table.Change(key, [&](Snapshot& snapshot) {
    if (snapshot.kind != Snapshot::kActive)
      Fail(ErrorKind::kConflict, "snapshot {} is not active", key);
    snapshot.name = name;
    snapshot.kind = Snapshot::kCommitted;
    snapshot.labels = labels;
    snapshot.created = UnixMilliseconds();
  });
}

void Snapshotter::Remove(const std::string& key) {
  if (state_->table.Remove(key).is_lazy()) state_->holds_too_much = true;
}

Snapshot Snapshotter::Stat(const std::string& key) const { return state_->table.Get(key); }

Snapshot Snapshotter::Update(const std::string& key, const Labels& labels,
                             const std::vector<std::string>& fields) {
  constexpr std::string_view kOneLabel = "labels.";
  return state_->table.Change(key, [&](Snapshot& snapshot) {
    if (fields.empty()) snapshot.labels = labels;
    for (const std::string& field : fields) {
      if (field == "labels") {
        snapshot.labels = labels;
      } else if (!field.starts_with(kOneLabel)) {
        Fail(ErrorKind::kUsage, "the field {} of a snapshot cannot change", field);
      } else if (const std::string name = field.substr(kOneLabel.size()); labels.contains(name)) {
        snapshot.labels[name] = labels.at(name);
      } else {
        snapshot.labels.erase(name);
      }
    }
  });
}

std::vector<Snapshot> Snapshotter::List(const std::optional<std::string>& chain) const {
  return state_->table.List([&](const Snapshot& snapshot) {
    const auto own = snapshot.labels.find(kChainLabel);
    return !chain || (snapshot.is_lazy() && own != snapshot.labels.end() && own->second == *chain);
  });
}

SnapshotUsage Snapshotter::Usage(const std::string& key) const {
  return MeasureTree(state_->FilesOf(Stat(key)));
}

void Snapshotter::CleanUp() {
  const std::scoped_lock lock(state_->cleaning_mutex);
  if (state_->holds_too_much) state_->SaveHold();
  for (const uint64_t id : state_->table.Abandoned()) {
    state_->mounts.ReleaseAllIn(state_->table.DirectoryOf(id));
    RemoveTree(state_->table.DirectoryOf(id));
  }
}

void Snapshotter::DoHousekeeping() {
  if (state_->holds_too_much) state_->SaveHold();
  state_->UnmountUnused(kIdleBeforeUnmount);
}

}  // namespace dsec

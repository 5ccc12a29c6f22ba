// A stored layer has whiteouts and opaque directories, but no redirects. A renamed directory
// becomes an opaque directory with a copy of its lower entries' metadata, so the result does not
// depend on mount options. Marks are interpreted as the kernel's lookup interprets them.

#include <linux/magic.h>
#include <sys/vfs.h>

#include <optional>

#include "base/text.h"
#include "builder/sources/disk_reader.h"
#include "builder/sources/overlay_marks.h"
#include "builder/sources/sources.h"
#include "builder/sources/spooled_tar.h"

namespace dsec {
namespace {

// An entry of the lower layers.
struct LowerEntry {
  std::string path;  // Absolute and free of links. Empty for the root.
  MergedTree::Node node;
};

// The lower directory that a directory of the writable layer merges with.
struct MergeSource {
  std::optional<LowerEntry> below;
  // Whether the tree holds a copy of the lower entries. If not, they show through from below.
  bool copied = false;
};

bool IsWhiteout(const SourceEntry& entry, const Xattrs& marks) {
  const struct stat& status = entry.status;
  if (S_ISCHR(status.st_mode)) return status.st_rdev == 0;
  return S_ISREG(status.st_mode) && status.st_size == 0 && marks.contains("whiteout");
}

// With index=on, hard links that are still in a lower layer show the changed copy of a file, and
// only the work directory records which links those are. The "nlink" mark holds their number, minus
// one for the index's own link.
void CheckHasAllItsNames(const Xattrs& marks) {
  const auto links = marks.find("nlink");
  if (links == marks.end() || links->second == "U-1") return;
  Fail(ErrorKind::kContent,
       "it was changed under index=on, and has other hard links that are not in the writable "
       "layer; touch each of them in the mount, or mount with index=off");
}

class WritableLayerSource {
 public:
  WritableLayerSource(EntryReader& reader, const MergedTree& lower, const PathSelection& selection,
                      FileTree& tree)
      : lower_(lower), selection_(selection), tree_(tree), reader_(reader) {}

  void ReadAll() {
    SourceEntry root = reader_.Root();
    TakeMarks(root.xattrs, prefix_);
    reader_.Add(root, nullptr);
    AddChildren(root, {LowerEntry{"", lower_.Root()}});
    selection_.Trim(tree_, lower_);
  }

 private:
  void AddChildren(const SourceEntry& directory, const MergeSource& merge) {
    reader_.ForEachChild(directory, [&](SourceEntry child) {
      const PathSelection::Place place = selection_.PlaceOf(child.path);
      if (place == PathSelection::kOutside) return;
      const Xattrs marks = TakeMarks(child.xattrs, prefix_);
      if (child.IsDirectory()) {
        AddDirectory(child, marks, merge);
      } else if (place == PathSelection::kInside && !IsWhiteout(child, marks)) {
        AddFile(child, marks, merge);
      } else if (Find(merge.below, child.name)) {
        // This is a whiteout, or a file or link in place of a selected path's parent. Either one
        // has deleted the lower entry.
        ForEntry(child.path,
                 [&] { merge.copied ? tree_.Remove(child.path) : tree_.AddWhiteout(child.path); });
      }
    });
  }

  void AddDirectory(const SourceEntry& entry, const Xattrs& marks, const MergeSource& parent) {
    const std::optional<LowerEntry> covered = Find(parent.below, entry.name);
    const auto opaque = marks.find("opaque");
    MergeSource merge{.copied = parent.copied};
    // The value "x" does not make a directory opaque. It only says that the directory has
    // whiteouts.
    if (opaque == marks.end() || opaque->second != "y") {
      merge.below = Origin(entry, marks, parent);
      if (merge.below && !merge.below->node.IsDirectory()) merge.below.reset();
      if (!merge.below && marks.contains("redirect")) FailOtherEnvironment(entry);
    }
    const bool in_place = covered && merge.below && covered->path == merge.below->path;
    ForEntry(entry.path, [&] {
      if (in_place) return;
      if (covered && parent.copied) tree_.Remove(entry.path);
      if (merge.below) tree_.AddFromBelow(entry.path, merge.below->path);
      merge.copied = true;
    });
    TreeNode& node = reader_.Add(entry, nullptr);
    if (covered && !in_place && !parent.copied) node.opaque = true;
    AddChildren(entry, merge);
  }

  void AddFile(const SourceEntry& entry, const Xattrs& marks, const MergeSource& parent) {
    ForEntry(entry.path, [&] { CheckHasAllItsNames(marks); });
    if (!S_ISREG(entry.status.st_mode) || !marks.contains("metacopy")) {
      reader_.Add(entry, nullptr);
      return;
    }
    // Only the file's attributes were copied up, so its content comes from the lower layers.
    const std::optional<LowerEntry> origin = Origin(entry, marks, parent);
    if (!origin || !lower_.AttributesOf(origin->node).IsRegular()) FailOtherEnvironment(entry);
    const FileContent content =
        ForEntry(entry.path, [&] { return tree_.AddFromBelow(entry.path, origin->path).content; });
    if (content.size != static_cast<uint64_t>(entry.status.st_size)) FailOtherEnvironment(entry);
    reader_.Add(entry, &content);
  }

  // Finds the lower entry that `entry` came from. A redirect is either an absolute path, or a name
  // in the lower directory that the parent merges with.
  std::optional<LowerEntry> Origin(const SourceEntry& entry, const Xattrs& marks,
                                   const MergeSource& parent) const {
    const auto redirect = marks.find("redirect");
    if (redirect == marks.end()) return Find(parent.below, entry.name);
    const std::string_view path = redirect->second;
    if (!path.starts_with('/')) return Find(parent.below, path);
    std::optional<LowerEntry> below = LowerEntry{"", lower_.Root()};
    for (const std::string_view part : Split(path.substr(1), '/')) below = Find(below, part);
    return below;
  }

  std::optional<LowerEntry> Find(const std::optional<LowerEntry>& directory,
                                 std::string_view name) const {
    if (!directory || name.empty() || name == "." || name == "..") return std::nullopt;
    std::optional<MergedTree::Node> node = lower_.Find(directory->node, name);
    if (!node) return std::nullopt;
    return LowerEntry{fmt::format("{}/{}", directory->path, name), std::move(*node)};
  }

  static void FailOtherEnvironment(const SourceEntry& entry) {
    ForEntry(entry.path, [] {
      Fail(ErrorKind::kContent,
           "what it was made from is not in the lower layers; give --on the "
           "environment that was mounted");
    });
  }

  const MergedTree& lower_;
  const PathSelection& selection_;
  FileTree& tree_;
  EntryReader& reader_;
  const std::string_view prefix_ = FindMarkPrefix(reader_);
};

bool IsMountedOverlay(const Path& directory) {
  struct statfs filesystem{};
  struct statx status{};
  Check(statfs(directory.c_str(), &filesystem), "cannot examine the directory");
  Check(statx(AT_FDCWD, directory.c_str(), 0, 0, &status), "cannot examine the directory");
  return filesystem.f_type == OVERLAYFS_SUPER_MAGIC &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

void ReadWritableLayer(const Path& directory, const MergedTree& lower,
                       const PathSelection& selection, const SourceSink& sink) {
  if (IsMountedOverlay(directory)) {
    Fail(
        "the directory is a mounted overlay, which shows no deletions; give the mount's upper "
        "directory");
  }
  DiskReader reader(directory, sink);
  WritableLayerSource(reader, lower, selection, sink.tree).ReadAll();
}

void ReadWritableLayer(ByteStream tar, const MergedTree& lower, const PathSelection& selection,
                       const SourceSink& sink) {
  SpooledTar reader(std::move(tar), sink);
  WritableLayerSource(reader, lower, selection, sink.tree).ReadAll();
}

}  // namespace dsec

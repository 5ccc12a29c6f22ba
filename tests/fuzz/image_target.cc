// The EROFS reader, and the merging of what it reads with a sound layer.
#include <deque>

#include "base/error.h"
#include "builder/erofs/erofs_writer.h"
#include "layerstore/format/merge.h"
#include "tests/fuzz/target.h"

namespace dsec {
namespace {

// Mutations of the zeros before the superblock would be wasted.
constexpr size_t kSkipped = erofs::kSuperblockOffset;

class SampleTree {
 public:
  TreeNode& root() { return nodes_.front(); }
  TreeNode& Add(TreeNode& parent, const std::string& name, uint32_t mode) {
    return *(parent.entries[name] = &nodes_.emplace_back(TreeNode{.attributes = {.mode = mode}}));
  }

 private:
  std::deque<TreeNode> nodes_{1};
};

// The two kinds overlap in every way that merging tells apart.
NewLayer SampleLayer(bool upper, int more_names) {
  SampleTree tree;
  TreeNode& usr = tree.Add(tree.root(), "usr", S_IFDIR | (upper ? 0755 : 0700));
  usr.implied = upper;
  tree.Add(usr, "lib", S_IFDIR).opaque = upper;
  tree.Add(usr, "gone", upper ? S_IFCHR : S_IFIFO);
  TreeNode& file = tree.Add(usr, "file", S_IFREG | 0644);
  file.attributes.xattrs = {{"user.a", "1"}, {"trusted.overlay.overlay.b", ""}};
  file.content = {.size = 300'000, .pieces = {{0, 65'536}, {262'144, 37'856}}};
  tree.root().entries["hard"] = &file;
  tree.Add(tree.root(), upper ? "bim" : "bin", S_IFLNK).link_target = "/usr/../usr";
  if (upper) tree.Add(tree.root(), "bio", S_IFDIR);
  for (int i = 0; i < more_names; ++i)
    usr.entries[std::string(200, 'n') + std::to_string(i)] = &file;
  return LayOutLayer(tree.root(), {PackId()});
}

std::string SeedOf(const NewLayer& layer) {
  // Of the zeros at the end, the reader needs only those that close an inode or a directory block.
  const size_t end = layer.metadata.find_last_not_of('\0') + erofs::kMaxNameLength;
  return layer.metadata.substr(kSkipped, end - kSkipped);
}

void ReadInode(const ErofsReader& image, ErofsReader::InodeNumber inode) {
  const Attributes attributes = image.AttributesOf(inode);
  if (attributes.IsSymlink()) Expect(image.TargetOf(inode).size() == image.SizeOf(inode));
  uint64_t end = 0;
  for (const ErofsReader::Extent& extent : image.ExtentsOf(inode)) {
    Expect(extent.file_offset >= end && extent.size > 0);
    end = extent.file_offset + extent.size;
  }
  Expect(end <= image.SizeOf(inode));
}

void ReadMerged(const MergedTree& tree) {
  tree.Walk(tree.Root(), [&](const std::string& path, const MergedTree::Node& node) {
    // Whoever unpacks or mounts these paths must stay inside the tree.
    Expect(("/" + path + "/").find("/../") == std::string::npos);
    Expect(!tree.AttributesOf(node).IsWhiteout());
    Expect(tree.FindPath(path, false).value().shown == node.shown);
    tree.FindPath(path, true);
  });
}

// Each part runs even if another refuses the image, since callers use them apart.
void RunImage(std::string_view input) {
  static const NewLayer lower = SampleLayer(false, 0);
  static const NewLayer upper = SampleLayer(true, 0);
  static const ErofsReader lower_image(lower.metadata);
  // With no spare byte, so that AddressSanitizer sees a read past the end.
  std::vector<char> bytes(kSkipped + input.size());
  input.copy(bytes.data() + kSkipped, input.size());
  const ErofsReader image({bytes.data(), bytes.size()});
  const TreeLayer sound{LayerRef::Parse("base/a").PinnedTo(lower.digest), &lower.manifest,
                        &lower_image};
  const TreeLayer fuzzed{LayerRef::Parse("toolkit/b").PinnedTo(upper.digest), &upper.manifest,
                         &image};

  std::exception_ptr refusal;
  const auto attempt = [&](const std::function<void()>& part) {
    try {
      part();
    } catch (const Error&) {
      refusal = std::current_exception();
    }
  };
  attempt([&] {
    image.Walk([&](const std::string& path, const ErofsReader::Entry& entry) {
      ReadInode(image, entry.inode);
      image.FindPath(path);
    });
  });
  for (const MergedTree& tree :
       {MergedTree({sound, fuzzed}), MergedTree({fuzzed, sound}), MergedTree({fuzzed, fuzzed})}) {
    attempt([&] { ReadMerged(tree); });
    attempt([&] { PlanComposition(tree); });
  }
  if (refusal) std::rethrow_exception(refusal);
}

}  // namespace

FuzzTarget ImageTarget() {
  return {
      "image",
      {SeedOf(SampleLayer(true, 0)), SeedOf(SampleLayer(false, 0)), SeedOf(SampleLayer(true, 22))},
      RunImage};
}

}  // namespace dsec

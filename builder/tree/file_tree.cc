#include "builder/tree/file_tree.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "builder/tree/recipe.h"

namespace dsec {
namespace {

constexpr int kMaxLinksInPath = 40;  // As in the kernel.

// Whether Linux allows this xattr on a file of this type. Others, such as macOS's, are dropped, as
// unpacking would drop them.
bool CanHold(uint32_t mode, std::string_view name) {
  const auto is_in = [&](std::string_view space) {
    return name.starts_with(space) && name.size() > space.size();
  };
  if (is_in("user.")) return S_ISREG(mode) || S_ISDIR(mode);
  if (name == "system.posix_acl_access") return !S_ISLNK(mode);
  if (name == "system.posix_acl_default") return S_ISDIR(mode);
  return is_in("trusted.") || is_in("security.");
}

Attributes ToStoredAttributes(Attributes attributes) {
  if (attributes.IsSymlink()) attributes.mode |= 0777;
  if (!S_ISCHR(attributes.mode) && !S_ISBLK(attributes.mode)) {
    attributes.device_major = attributes.device_minor = 0;
  }
  if (attributes.IsWhiteout()) {
    Fail(ErrorKind::kContent,
         "overlayfs would take a character device 0:0 for a deletion; leave it out");
  }
  if (attributes.device_major > 0xFFF || attributes.device_minor > 0xFFFFF) {
    Fail(ErrorKind::kContent, "Linux has no device {}:{}", attributes.device_major,
         attributes.device_minor);
  }
  Xattrs xattrs;
  size_t total = 0;
  for (auto& [name, value] : attributes.xattrs) {
    if (!CanHold(attributes.mode, name)) continue;
    // Escape overlayfs's own xattrs, so that it shows them as data and does not act on them.
    const std::string stored =
        name.starts_with(kOverlayPrefix)
            ? std::string(kEscapedOverlayPrefix) + &name[kOverlayPrefix.size()]
            : name;
    total += stored.size() + value.size() + 8;
    if (stored.size() > erofs::kMaxNameLength || value.size() > limits::kXattrValue ||
        total > limits::kXattrBytesPerFile) {
      Fail(ErrorKind::kContent,
           "the xattr {} passes a limit: {} bytes a name, {} a value, {} for all of a file's",
           name.substr(0, 80), erofs::kMaxNameLength, limits::kXattrValue,
           limits::kXattrBytesPerFile);
    }
    xattrs[stored] = std::move(value);
  }
  attributes.xattrs = std::move(xattrs);
  return attributes;
}

// The parts of a path in a source, without empty ones and ".".
std::vector<std::string_view> PartsOf(std::string_view path) {
  std::vector<std::string_view> parts;
  for (const std::string_view part : Split(path, '/')) {
    if (part == "..") {
      if (parts.empty())
        Fail(ErrorKind::kContent, "the path climbs out of the tree with '..'; remove that entry");
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  return parts;
}

TreeNode* EntryOf(const TreeNode* directory, std::string_view name) {
  if (directory == nullptr) return nullptr;
  const auto found = directory->entries.find(name);
  return found == directory->entries.end() ? nullptr : found->second;
}

// The state of a lookup after one component of a path.
struct Step {
  const TreeNode* own = nullptr;
  bool sees_below = true;  // Whether the entries of the lower layers show in this directory.
};

Step StepTo(const Step& parent, std::string_view name) {
  const TreeNode* own = EntryOf(parent.own, name);
  return {own,
          parent.sees_below && (own == nullptr || (own->attributes.IsDirectory() && !own->opaque))};
}

std::vector<std::string> ToStrings(const std::vector<std::string_view>& parts) {
  return {parts.begin(), parts.end()};
}

}  // namespace

FileTree::FileTree(Options options) : options_(std::move(options)) {
  nodes_.emplace_back().implied = true;
  try {
    MakeDirectories(Resolve("", true));
  } catch (const Error& error) {
    Fail(ErrorKind::kUsage, "the prefix {}: {}", options_.prefix, error.what());
  }
}

TreeNode& FileTree::Add(std::string_view path, Attributes attributes) {
  CountEntry();
  attributes = ToStoredAttributes(std::move(attributes));
  if (!attributes.IsDirectory()) {
    TreeNode*& entry = EntryFor(path);
    entry = &nodes_.emplace_back();
    entry->attributes = std::move(attributes);
    return *entry;
  }
  const Parts parts = Resolve(path, !options_.directories_replace_links);
  if (!parts.empty()) {
    TreeNode& parent = MakeDirectories(std::span(parts).first(parts.size() - 1));
    // If this layer had a file here, that file hid the lower entry. Turn it into a whiteout, so
    // that the new directory hides the lower entry too.
    const TreeNode* old = EntryOf(&parent, parts.back());
    if (old != nullptr && !old->attributes.IsDirectory()) {
      parent.entries[parts.back()] = NewWhiteout();
    }
  }
  TreeNode& node = MakeDirectories(parts);
  // The source's root under a prefix, and a directory that resolves through a lower link, only say
  // where entries go. Neither should change the attributes of a directory that already exists.
  const bool keeps_attributes = (PartsOf(path).empty() && !parts.empty()) ||
                                (options_.lower != nullptr && parts != Resolve(path, false));
  if (node.implied || !keeps_attributes) {
    node.attributes = std::move(attributes);
    node.implied = keeps_attributes;
  }
  return node;
}

void FileTree::AddImplied(std::string_view path) {
  CountEntry();
  MakeDirectories(Resolve(path, true));
}

TreeNode& FileTree::AddSymlink(std::string_view path, Attributes attributes,
                               std::string_view target) {
  if (target.empty() || target.size() > limits::kLinkTarget) {
    Fail(ErrorKind::kContent, "a link's target takes 1 to {} bytes, and this has {}",
         limits::kLinkTarget, target.size());
  }
  TreeNode& node = Add(path, std::move(attributes));
  node.link_target = target;
  return node;
}

void FileTree::AddHardLink(std::string_view path, TreeNode& node) {
  CountEntry();
  EntryFor(path) = &node;
}

void FileTree::AddWhiteout(std::string_view path) {
  CountEntry();
  const Parts parts = Resolve(path, false);
  if (!parts.empty() && IsNoPlaceForWhiteout(std::span(parts).first(parts.size() - 1))) return;
  TreeNode*& entry = EntryFor(path);
  if (entry == nullptr) {
    entry = NewWhiteout();
  } else if (entry->attributes.IsDirectory()) {
    entry->opaque = true;
    entry->implied = false;
  }
}

void FileTree::MakeOpaque(std::string_view directory) {
  CountEntry();
  Parts parts = Resolve(std::string(directory) + "/x", false);
  parts.pop_back();
  if (!IsNoPlaceForWhiteout(parts)) MakeDirectories(parts).opaque = true;
}

// Unpacking an image skips a whiteout whose directory does not exist, and creates no parents for
// it.
bool FileTree::IsNoPlaceForWhiteout(std::span<const std::string> parts) {
  if (options_.lower == nullptr || !options_.directories_replace_links) return false;
  const auto [own, sees_below] = LookUp(parts);
  if (own != nullptr) return !own->attributes.IsDirectory();
  return !sees_below || !options_.lower->HasDirectory(Join({parts.begin(), parts.end()}, "/"));
}

TreeNode& FileTree::AddFromBelow(std::string_view path, std::string_view lower_path) {
  CountEntry();
  TreeNode* copy = options_.lower != nullptr
                       ? options_.lower->Copy(Join(ToStrings(PartsOf(lower_path)), "/"))
                       : nullptr;
  if (copy == nullptr)
    Fail("the layers below have no {}; give --on the layers that the source was made on",
         lower_path);
  copy->opaque = copy->attributes.IsDirectory();
  if (!copy->opaque || !Resolve(path, false).empty()) return *(EntryFor(path) = copy);
  copy->opaque = false;  // A copy of the whole tree has nothing below it to hide.
  return nodes_.front() = *copy;
}

void FileTree::Remove(std::string_view path) {
  const Parts parts = Resolve(path, false);
  if (parts.empty()) return;
  if (TreeNode* parent = LookUp(std::span(parts).first(parts.size() - 1)).first)
    parent->entries.erase(parts.back());
}

TreeNode* FileTree::FindOwn(std::string_view path) {
  return LookUp(ToStrings(PartsOf(path))).first;
}

std::pair<TreeNode*, bool> FileTree::LookUp(std::span<const std::string> parts) {
  TreeNode* node = &nodes_.front();
  Step step{node, !node->opaque};
  for (const std::string& part : parts) {
    node = EntryOf(node, part);
    step = StepTo(step, part);
  }
  return {node, step.sees_below};
}

const TreeNode& FileTree::root() {
  for (const auto& [path, node] : std::exchange(linked_below_, {})) {
    const Parts parts = ToStrings(PartsOf(path));
    if (LookUp(parts) != std::pair<TreeNode*, bool>(nullptr, true)) continue;
    MakeDirectories(std::span(parts).first(parts.size() - 1)).entries[parts.back()] = node;
  }
  return nodes_.front();
}

TreeNode& FileTree::FindLinkTarget(std::string_view path) {
  const Parts parts = Resolve(path, false);
  auto [node, sees_below] = LookUp(parts);
  if (node == nullptr && sees_below && options_.lower != nullptr) {
    // A hard link cannot span layers, so the file is copied into this layer with all of its names.
    const std::string below = Join(parts, "/");
    for (const std::string& name : options_.lower->NamesOfFile(below)) {
      linked_below_[name] = node = options_.lower->Copy(below);
    }
  }
  if (node == nullptr || node->attributes.IsWhiteout()) {
    Fail(ErrorKind::kContent, "it is a hard link to {}, which no earlier entry made", path);
  }
  if (node->attributes.IsDirectory())
    Fail(ErrorKind::kContent, "it is a hard link to the directory {}", path);
  return *node;
}

FileTree::Parts FileTree::Resolve(std::string_view path, bool follow_lower_link_at_end) const {
  std::vector<std::string> pending;  // Last part first.
  const auto push = [&](const std::vector<std::string_view>& more) {
    pending.insert(pending.end(), more.rbegin(), more.rend());
  };
  push(PartsOf(path));
  push(PartsOf(options_.prefix));

  Parts parts;
  std::vector<Step> trail = {{&nodes_.front(), !nodes_.front().opaque}};
  for (int links = 0; !pending.empty();) {
    std::string part = std::move(pending.back());
    pending.pop_back();
    if (part == ".." && !parts.empty()) {
      parts.pop_back();
      trail.pop_back();
    }
    if (part.empty() || part == "." || part == "..") continue;
    if (part.size() > erofs::kMaxNameLength) {
      Fail(ErrorKind::kContent, "a name of {} bytes passes the limit of {}", part.size(),
           erofs::kMaxNameLength);
    }

    const Step step = StepTo(trail.back(), part);
    std::string target;
    if (step.own != nullptr) {
      if (!pending.empty()) target = step.own->link_target;
    } else if (options_.lower != nullptr && step.sees_below &&
               (!pending.empty() || follow_lower_link_at_end)) {
      target = options_.lower->LinkAt((Path(Join(parts, "/")) / part).native());
    }

    if (target.empty()) {
      parts.push_back(std::move(part));
      trail.push_back(step);
      if (parts.size() > limits::kDepth)
        Fail(ErrorKind::kContent, "the path is deeper than {}", limits::kDepth);
      continue;
    }
    if (++links > kMaxLinksInPath)
      Fail(ErrorKind::kContent, "the path leads through a loop of links");
    if (target.starts_with('/')) {
      parts.clear();
      trail.resize(1);
    }
    push(Split(target, '/'));
  }
  return parts;
}

TreeNode& FileTree::MakeDirectories(std::span<const std::string> parts) {
  TreeNode* directory = &nodes_.front();
  for (const std::string& part : parts) {
    TreeNode*& entry = directory->entries[part];
    if (entry == nullptr || entry->attributes.IsWhiteout()) {
      // A directory that replaces a whiteout inherits nothing from the deleted one.
      const bool replaces = entry != nullptr;
      CountEntry();
      entry = &nodes_.emplace_back();
      entry->implied = !replaces;
      entry->opaque = replaces;
    } else if (!entry->attributes.IsDirectory()) {
      Fail(ErrorKind::kContent, "its parent {} is not a directory", part);
    }
    directory = entry;
  }
  return *directory;
}

TreeNode*& FileTree::EntryFor(std::string_view path) {
  const Parts parts = Resolve(path, false);
  if (parts.empty() || PartsOf(path).empty())
    Fail(ErrorKind::kContent, "the root must be a directory");
  return MakeDirectories(std::span(parts).first(parts.size() - 1)).entries[parts.back()];
}

TreeNode* FileTree::NewWhiteout() {
  TreeNode& node = nodes_.emplace_back();
  node.attributes.mode = S_IFCHR;
  return &node;
}

void FileTree::CountEntry() {
  if (++entry_count_ > limits::kEntries) {
    Fail(ErrorKind::kContent, "the source has more than {} entries; split it into layers",
         limits::kEntries);
  }
}

}  // namespace dsec

#include "fs/fuse/served_tree.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <climits>

#include "fs/fetch/completion_counter.h"

namespace dsec {
namespace {

// A layer's own inode numbers are offsets in at most 4 GiB of metadata.
constexpr int kLayerShift = 32;
// The kernel reads a directory in many small calls, and a walk has one open at each depth.
constexpr size_t kListingsKept = 16;

MergedTree::Place PlaceOf(uint64_t inode) {
  return {(inode >> kLayerShift) - 1, inode & ((uint64_t{1} << kLayerShift) - 1)};
}

}  // namespace

const MergedTree& ServedTree::Tree() {
  if (loaded_) return *tree_;
  const std::scoped_lock lock(load_mutex_);
  if (loaded_) return *tree_;
  std::vector<TreeLayer> views;
  for (const std::shared_ptr<LayerDevice>& device : devices_) {
    Layer& layer = device->layer();
    layer.Load();
    views.push_back({layer.name(), &layer.manifest(), &layer.files().image()});
  }
  tree_.emplace(std::move(views));
  loaded_ = true;
  return *tree_;
}

uint64_t ServedTree::NumberOf(const Node& node, uint64_t parent) {
  const MergedTree::Place place = node.IsDirectory() ? node.directories.front() : node.shown;
  const uint64_t inode = (place.layer + 1) << kLayerShift | place.inode;
  if (node.IsDirectory()) {
    const std::scoped_lock lock(mutex_);
    directories_.try_emplace(inode, Directory{node, parent});
  }
  return inode;
}

ServedTree::Directory ServedTree::DirectoryOf(uint64_t inode) {
  if (inode == kRoot) return {Tree().Root()};
  if (const std::scoped_lock lock(mutex_); directories_.contains(inode))
    return directories_.at(inode);
  // An earlier worker handed out this number. Get the directory's path from its layer, and look
  // that path up again.
  const auto [layer, own_number] = PlaceOf(inode);
  uint64_t found = kRoot;
  for (const std::string_view name : Tree().layers().at(layer).image->PathOf(own_number)) {
    found = Find(found, name).value_or(kRoot);
  }
  const std::scoped_lock lock(mutex_);
  if (found != inode) Fail(ErrorKind::kDamaged, "the tree has no directory {}", inode);
  return directories_.at(inode);
}

ServedTree::Node ServedTree::NodeOf(uint64_t inode) {
  if (inode == kRoot) return Tree().Root();
  const MergedTree::Place place = PlaceOf(inode);
  return S_ISDIR(Tree().layers().at(place.layer).image->ModeOf(place.inode))
             ? DirectoryOf(inode).node
             : Node{place};
}

struct stat ServedTree::Describe(uint64_t inode) {
  const Node node = NodeOf(inode);
  const Attributes attributes = Tree().AttributesOf(node);
  const ErofsReader& image = Tree().ImageOf(node);
  struct stat status{};
  status.st_ino = inode;
  status.st_mode = attributes.mode;
  // As in overlayfs, a link count of 1 tells programs not to infer the number of subdirectories
  // from it.
  status.st_nlink = node.directories.size() > 1 ? 1 : image.LinksOf(node.shown.inode);
  status.st_uid = attributes.uid;
  status.st_gid = attributes.gid;
  status.st_rdev = makedev(attributes.device_major, attributes.device_minor);
  status.st_size = static_cast<off_t>(image.SizeOf(node.shown.inode));
  status.st_blksize = erofs::kBlockSize;
  uint64_t data = attributes.IsRegular() ? 0 : status.st_size;
  for (const ErofsReader::Extent& extent : image.ExtentsOf(node.shown.inode)) data += extent.size;
  status.st_blocks = static_cast<blkcnt_t>(RoundUp(data, erofs::kBlockSize) / 512);
  status.st_atim = status.st_mtim =
      status.st_ctim = {attributes.mtime, attributes.mtime_nanoseconds};
  return status;
}

std::optional<uint64_t> ServedTree::Find(uint64_t directory, std::string_view name) {
  const std::optional<Node> node = Tree().Find(DirectoryOf(directory).node, name);
  return node ? std::optional(NumberOf(*node, directory)) : std::nullopt;
}

ServedTree::Listing ServedTree::List(uint64_t directory) {
  std::unique_lock lock(mutex_);
  const auto kept = std::ranges::find(listings_, directory, &std::pair<uint64_t, Listing>::first);
  if (kept != listings_.end()) return kept->second;
  lock.unlock();
  const Directory found = DirectoryOf(directory);
  std::vector<Entry> entries = {{".", directory, S_IFDIR}, {"..", found.parent, S_IFDIR}};
  for (const auto& [name, node] : Tree().List(found.node)) {
    entries.push_back(
        {name, NumberOf(node, directory), Tree().ImageOf(node).ModeOf(node.shown.inode)});
  }
  lock.lock();
  if (listings_.size() == kListingsKept) listings_.pop_back();
  return listings_
      .emplace_front(directory, std::make_shared<std::vector<Entry>>(std::move(entries)))
      .second;
}

std::string ServedTree::TargetOf(uint64_t link) {
  const Node node = NodeOf(link);
  return Tree().ImageOf(node).TargetOf(node.shown.inode);
}

Xattrs ServedTree::XattrsOf(uint64_t inode) { return Tree().AttributesOf(NodeOf(inode)).xattrs; }

std::optional<uint64_t> ServedTree::Seek(uint64_t file, uint64_t offset, bool to_data) {
  const Node node = NodeOf(file);
  const ErofsReader& image = Tree().ImageOf(node);
  if (offset >= image.SizeOf(node.shown.inode)) return std::nullopt;
  for (const auto& [start, device_offset, size] : image.ExtentsOf(node.shown.inode)) {
    if (start + size <= offset) continue;
    if (to_data) return std::max(offset, start);
    if (start > offset) break;
    offset = start + size;
  }
  return to_data ? std::nullopt : std::optional(offset);
}

struct statvfs ServedTree::DescribeAll() {
  struct statvfs status{};
  status.f_bsize = status.f_frsize = erofs::kBlockSize;
  status.f_namemax = NAME_MAX;
  for (const TreeLayer& layer : Tree().layers()) {
    status.f_blocks += DivideUp(layer.manifest->device_size, erofs::kBlockSize);
    status.f_files += layer.manifest->entry_count;
  }
  return status;
}

void ServedTree::Read(uint64_t file, uint64_t offset, uint32_t size, LayerDevice::Reply reply) {
  const Node node = NodeOf(file);
  const ErofsReader& image = Tree().ImageOf(node);
  LayerDevice& device = *devices_[node.shown.layer];
  const uint64_t end = std::max(offset, std::min(offset + size, image.SizeOf(node.shown.inode)));
  std::vector<ErofsReader::Extent> parts;
  for (const auto& [file_offset, device_offset, length] : image.ExtentsOf(node.shown.inode)) {
    const uint64_t from = std::max(offset, file_offset);
    const uint64_t to = std::min(end, file_offset + length);
    if (from < to) parts.push_back({from, device_offset + (from - file_offset), to - from});
  }
  if (parts.size() == 1 && parts[0].size == end - offset) {
    return device.Read(parts[0].device_offset, static_cast<uint32_t>(parts[0].size),
                       std::move(reply));
  }

  // The range includes a hole, so assemble the parts in a buffer of zeros.
  const auto bytes = std::make_shared<std::string>(end - offset, '\0');
  const auto countdown = std::make_shared<CompletionCounter>(
      parts.size() + 1, [bytes, reply = std::move(reply)](const Error* error) {
        const std::string_view whole = *bytes;
        reply({&whole, error == nullptr ? 1U : 0U}, error);
      });
  for (const ErofsReader::Extent& part : parts) {
    device.Read(part.device_offset, static_cast<uint32_t>(part.size),
                [bytes, countdown, start = part.file_offset - offset](
                    std::span<const std::string_view> pieces, const Error* error) {
                  char* next = bytes->data() + start;
                  for (const std::string_view piece : pieces)
                    next = std::ranges::copy(piece, next).out;
                  countdown->Report(error);
                });
  }
  countdown->Report(nullptr);
}

}  // namespace dsec

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>

#include "builder/archive_reader.h"
#include "builder/recipe.h"
#include "builder/sources.h"
#include "builder/tar_acl.h"

namespace dsec {
namespace {

constexpr std::string_view kWhiteoutPrefix = ".wh.";
constexpr std::string_view kOpaqueMarker = ".wh..wh..opq";
constexpr size_t kEndMarkerSize = 1024;
// libarchive keeps all of an entry's headers in memory. This is room for a map of a million holes.
constexpr uint64_t kLargestHeaders = 32 * kMiB;

uint32_t Narrow(uint64_t number, std::string_view what) {
  // The last value means "no change" to chown().
  if (number >= UINT32_MAX) Fail("Linux has no {} {}", what, static_cast<int64_t>(number));
  return static_cast<uint32_t>(number);
}

Attributes AttributesOf(archive_entry* entry) {
  const uint32_t type = archive_entry_filetype(entry);
  Attributes attributes{.mode = (type != 0 ? type : S_IFREG) | (archive_entry_perm(entry) & 07777),
                        .uid = Narrow(archive_entry_uid(entry), "user"),
                        .gid = Narrow(archive_entry_gid(entry), "group"),
                        .mtime_nanoseconds = static_cast<uint32_t>(archive_entry_mtime_nsec(entry)),
                        .mtime = archive_entry_mtime(entry)};
  if (type == S_IFCHR || type == S_IFBLK) {
    attributes.device_major = Narrow(archive_entry_rdevmajor(entry), "device");
    attributes.device_minor = Narrow(archive_entry_rdevminor(entry), "device");
  }
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    attributes.xattrs[name] = std::string_view(static_cast<const char*>(value), size);
  }
  AddAcls(entry, attributes);
  return attributes;
}

class TarSource {
 public:
  TarSource(ByteStream input, const SourceSink& sink)
      : sink_(sink), reader_(WithHeaderLimit(Decompressed(std::move(input))), [](archive* handle) {
          archive_read_support_format_tar(handle);
        }) {}

  void ReadAll() {
    std::string path;
    for (archive_entry* entry = nullptr; NextEntry(entry, path); sink_.tick()) {
      const char* name = archive_entry_pathname(entry);
      path = name != nullptr ? name : "";
      FileContent* content = ForEntry(path, [&] { return AddEntry(path, entry); });
      if (content != nullptr) ReadContent(path, archive_entry_size(entry), *content);
    }
    // Reading on checks the compression's trailer. It also finds a header that was wiped to zeros,
    // which would otherwise pass for the end and silently drop all that follows.
    if (reader_.HasDataAfterEnd()) {
      Fail(ErrorKind::kDamaged, "{}; make or copy it again",
           path.empty() ? "it is not a tar" : "it has data after the tar's end, so it is damaged");
    }
    // With no end marker, a tar must end between entries, not after a long name or PAX header.
    const auto last_header = static_cast<uint64_t>(archive_read_header_position(reader_.get()));
    if (reader_.data_end() > last_header &&
        reader_.position() < reader_.data_end() + kEndMarkerSize) {
      Fail(ErrorKind::kDamaged, "it is cut short in an entry's header; make or copy it again");
    }
  }

 private:
  ByteStream WithHeaderLimit(ByteStream input) {
    return [this, input = std::move(input)] {
      const std::string_view piece = input();
      if (header_bytes_) *header_bytes_ += piece.size();
      if (header_bytes_ > kLargestHeaders) {
        Fail("an entry's headers pass the limit of {}", FormatSize(kLargestHeaders));
      }
      return piece;
    };
  }

  bool NextEntry(archive_entry*& entry, const std::string& previous) {
    try {
      if (entry != nullptr) reader_.Check(archive_read_data_skip(reader_.get()));
      header_bytes_ = 0;
      const int status = archive_read_next_header(reader_.get(), &entry);
      header_bytes_.reset();
      return reader_.Check(status);
    } catch (const Error& error) {
      if (previous.empty()) throw;
      throw error.Within(fmt::format("after entry '{}'", previous));
    }
  }

  // Returns where the entry's bytes go, if they are wanted.
  FileContent* AddEntry(std::string_view path, archive_entry* entry) {
    FileTree& tree = sink_.tree;
    const SourceRules& rules = sink_.rules;
    path = path.substr(0, path.find_last_not_of('/') + 1);
    const std::string_view parent = path.substr(0, path.rfind('/') + 1);
    const std::string_view name = path.substr(parent.size());
    if (name == kOpaqueMarker) {
      if (!rules.Excludes(parent, true)) tree.MakeOpaque(parent);
      return nullptr;
    }
    if (name.starts_with(kWhiteoutPrefix)) {
      const std::string_view hidden = name.substr(kWhiteoutPrefix.size());
      if (hidden.empty() || hidden == "." || hidden == "..") Fail("this whiteout names no entry");
      const std::string hidden_path = std::string(parent).append(hidden);
      if (!rules.Excludes(hidden_path, false)) tree.AddWhiteout(hidden_path);
      return nullptr;
    }
    if (rules.Excludes(path, archive_entry_filetype(entry) == S_IFDIR)) return nullptr;
    if (const char* target = archive_entry_hardlink(entry)) {
      if (rules.Excludes(target, false)) {
        Fail("it is a hard link to {}, which is excluded; exclude both or neither", target);
      }
      TreeNode& node = tree.FindLinkTarget(target);
      tree.AddHardLink(path, node);
      // PAX lets a link carry the file's bytes.
      return node.attributes.IsRegular() && archive_entry_size(entry) > 0 ? &node.content : nullptr;
    }
    Attributes attributes = rules.Applied(AttributesOf(entry));
    if (attributes.IsSymlink()) {
      const char* target = archive_entry_symlink(entry);
      tree.AddSymlink(path, std::move(attributes), target != nullptr ? target : "");
      return nullptr;
    }
    TreeNode& node = tree.Add(path, std::move(attributes));
    return node.attributes.IsRegular() ? &node.content : nullptr;
  }

  void ReadContent(const std::string& path, uint64_t size, FileContent& content) {
    ForEntry(path, [&] { CheckFileSize(size); });
    sink_.content.BeginFile(content);
    uint64_t position = 0;
    const void* data = nullptr;
    size_t count = 0;
    la_int64_t offset = 0;
    const auto next_block = [&] {
      if (!reader_.Check(archive_read_data_block(reader_.get(), &data, &count, &offset)))
        return false;
      const auto start = static_cast<uint64_t>(offset);
      if (start < position || start > size || count > size - start) {
        Fail(ErrorKind::kDamaged, "its map of holes is damaged; make the tar again");
      }
      return true;
    };
    for (; ForEntry(path, next_block); sink_.tick()) {
      sink_.content.WriteZeros(offset - position);
      sink_.content.Write({static_cast<const char*>(data), count});
      position = offset + count;
    }
    sink_.content.WriteZeros(size - position);
    sink_.content.EndFile();
  }

  const SourceSink& sink_;
  std::optional<uint64_t> header_bytes_;  // Set while headers are read.
  ArchiveReader reader_;
};

}  // namespace

void ReadTar(ByteStream input, const SourceSink& sink) {
  TarSource(std::move(input), sink).ReadAll();
}

}  // namespace dsec

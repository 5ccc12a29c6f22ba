// Lets a tar of a directory be walked like the directory itself.
//
// A tar holds a file's bytes only under its first name, but how the file is stored may depend on a
// later name. The bytes therefore wait in a temporary file, the spool.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "builder/sources/entry_reader.h"
#include "builder/tar/tar_reader.h"

namespace dsec {

class SpooledTar : public EntryReader {
 public:
  // Reads all of `input`. Throws unless each path appears once, and after its parent directory.
  SpooledTar(ByteStream input, const SourceSink& sink);

  SourceEntry Root() const override;
  void ForEachChild(const SourceEntry& directory,
                    const std::function<void(SourceEntry)>& visit) const override;
  bool SeesTrustedXattrs() const override { return true; }
  TreeNode& Add(const SourceEntry& entry, const FileContent* content) override;

 private:
  struct Inode {
    Attributes attributes;
    std::string link_target;
    uint64_t size = 0;
    // The ranges of the file that hold data. They are adjacent in the spool, from `spool_offset`
    // on.
    std::vector<ByteRange> data;
    uint64_t spool_offset = 0;
    std::map<std::string, size_t, std::less<>> entries;  // Indexes of `inodes_`.
    TreeNode* added = nullptr;
  };

  // Records the tar's current entry. Returns its inode if the entry has bytes to spool, or else
  // null.
  Inode* RecordEntry(const TarReader& tar);
  size_t Find(std::span<const std::string_view> parts) const;
  void Spool(TarReader& tar, Inode& file);
  SourceEntry EntryOf(size_t number, std::string name, std::string path) const;
  void ReadContent(const Inode& file, FileContent& content);

  const SourceSink& sink_;
  std::deque<Inode> inodes_{1};  // The root is first.
  bool has_root_ = false;
  Fd spool_;
  uint64_t spool_size_ = 0;
  std::string buffer_;
};

}  // namespace dsec

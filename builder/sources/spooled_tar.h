// A tar of a directory, walked as that directory would be. A file's bytes come with its first name
// only, and what becomes of the file may depend on a later one, so they wait in a temporary file.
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
  // Reads all of `input`. Throws unless each path stands once, after its directory.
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
    // Where the file has data. These ranges follow each other in the spool, from `spool_offset`.
    std::vector<ByteRange> data;
    uint64_t spool_offset = 0;
    std::map<std::string, size_t, std::less<>> entries;  // Indexes of `inodes_`.
    TreeNode* added = nullptr;
  };

  // Returns the new file, if the entry's bytes are wanted.
  Inode* Enter(const TarReader& tar);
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

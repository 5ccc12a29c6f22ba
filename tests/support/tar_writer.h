// Tars written entry by entry, odd ones too, with no help from the library that reads them.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace dsec {

struct TarEntry {
  // As in the header.
  enum Type : char { kFile = '0', kHardLink, kSymlink, kCharacterDevice, kBlockDevice, kDirectory };

  std::string path;
  Type type = kFile;
  std::string data;  // A file's bytes, or a link's target.
  unsigned mode = 0755;
  // Such as "uid", "mtime" or "SCHILY.xattr.user.a". Owners and times are otherwise 0.
  std::map<std::string, std::string> pax;
};

TarEntry TarFile(const std::string& path, const std::string& bytes = "");
TarEntry TarDirectory(const std::string& path, unsigned mode = 0755);
TarEntry TarSymlink(const std::string& path, const std::string& target);
TarEntry TarHardLink(const std::string& path, const std::string& target);

// One entry, with its padding.
std::string EncodeTarEntry(const TarEntry& entry);
// The entries and an end marker.
std::string Tar(const std::vector<TarEntry>& entries);

}  // namespace dsec

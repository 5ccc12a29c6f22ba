// File attributes, and the xattrs to which overlayfs gives a meaning.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string_view>

#include "base/files.h"

namespace dsec {

// Everything that a layer records about a file, besides its names and content.
struct Attributes {
  uint32_t mode = S_IFDIR | 0755;  // Includes the file type.
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint32_t mtime_nanoseconds = 0;
  int64_t mtime = 0;
  Xattrs xattrs;

  bool IsDirectory() const { return S_ISDIR(mode); }
  bool IsRegular() const { return S_ISREG(mode); }
  bool IsSymlink() const { return S_ISLNK(mode); }
  // Overlayfs's mark for "deleted from the layers below".
  bool IsWhiteout() const { return S_ISCHR(mode) && device_major == 0 && device_minor == 0; }

  bool operator==(const Attributes&) const = default;
  static void Fields(auto& self, auto& visit) {
    visit(self.mode, self.uid, self.gid, self.device_major, self.device_minor,
          self.mtime_nanoseconds, self.mtime, self.xattrs);
  }
};

// Overlayfs acts on xattrs with this prefix, and hides them. An xattr with the escaped prefix is
// plain data, which a mount shows with the unescaped prefix.
constexpr std::string_view kOverlayPrefix = "trusted.overlay.";
constexpr std::string_view kEscapedOverlayPrefix = "trusted.overlay.overlay.";
constexpr const char* kOpaqueXattr = "trusted.overlay.opaque";
constexpr const char* kOriginXattr = "trusted.overlay.origin";

inline bool IsOverlayMark(std::string_view xattr) {
  return xattr.starts_with(kOverlayPrefix) && !xattr.starts_with(kEscapedOverlayPrefix);
}

}  // namespace dsec

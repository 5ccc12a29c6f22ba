// Reads the marks of a writable layer: the xattrs in which overlayfs records opaque directories,
// renames and the like.
#pragma once

#include <string>
#include <string_view>

#include "builder/sources/entry_reader.h"

namespace dsec {

// Returns the prefix of the marks. It is "trusted.overlay.", or "user.overlay." if the layer was
// mounted with `userxattr`. Xattrs with the other prefix are the user's data. Throws if the layer
// may have marks that this process cannot read.
std::string_view FindMarkPrefix(const EntryReader& layer);

// Removes the marks from `xattrs`, leaving the xattrs as the mount showed them. Returns the marks
// under their short names, such as "opaque".
Xattrs TakeMarks(Xattrs& xattrs, std::string_view prefix);

}  // namespace dsec

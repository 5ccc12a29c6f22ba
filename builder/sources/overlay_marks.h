// The xattrs in which overlayfs keeps its own notes in a writable layer.
#pragma once

#include <string>
#include <string_view>

#include "builder/sources/entry_reader.h"

namespace dsec {

// "trusted.overlay.", or "user.overlay." for a layer that was mounted with `userxattr`. Xattrs with
// the other prefix are the user's data. Throws if the marks may be there but cannot be read.
std::string_view FindMarkPrefix(const EntryReader& layer);

// Takes the marks out of `xattrs`, which are then as the mount showed them. Returns the marks by
// their short names, such as "opaque".
Xattrs TakeMarks(Xattrs& xattrs, std::string_view prefix);

}  // namespace dsec

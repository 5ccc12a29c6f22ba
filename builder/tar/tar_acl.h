// Converts the POSIX ACLs of a tar entry to their Linux form.
#pragma once

#include "layerstore/format/attributes.h"

struct archive_entry;

namespace dsec {

// A tar holds ACLs as text. This adds them to `attributes` as the xattrs that Linux uses.
void AddAcls(archive_entry* entry, Attributes& attributes);

}  // namespace dsec

#pragma once

#include "layerstore/format/attributes.h"

struct archive_entry;

namespace dsec {

// Turns the POSIX ACLs that a tar holds as text into the xattrs that Linux keeps them in.
void AddAcls(archive_entry* entry, Attributes& attributes);

}  // namespace dsec

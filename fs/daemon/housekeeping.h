// Keeping the files under a node's root, other than its cache, from growing for ever.
#pragma once

#include "base/units.h"
#include "fs/client/node_root.h"
#include "fs/layer/layer_table.h"

namespace dsec {

// Removes the metadata of layers that have not been used for `time_to_live`, and then of the
// longest unused, until the rest takes at most `limit`. Those in use stay, and do not count.
void TrimMetadata(const NodeRoot& root, LayerTable& layers, Duration time_to_live, uint64_t limit);

// Forgets what names stood for, if they were last looked up longer ago than that.
void TrimNames(const NodeRoot& root, Duration time_to_live);

// Moves a large log to a second file. Writers need not know, since they append.
void RotateLog(const NodeRoot& root);

}  // namespace dsec

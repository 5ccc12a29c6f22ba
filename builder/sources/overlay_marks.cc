#include "builder/sources/overlay_marks.h"

namespace dsec {
namespace {

constexpr std::string_view kUserOverlayPrefix = "user.overlay.";
constexpr std::string_view kEscape = "overlay.";

struct MarksSeen {
  bool trusted = false;
  bool user = false;
};

void LookForMarks(const EntryReader& layer, SourceEntry entry, size_t depth, MarksSeen& seen) {
  seen.trusted = seen.trusted || !TakeMarks(entry.xattrs, kOverlayPrefix).empty();
  seen.user = seen.user || !TakeMarks(entry.xattrs, kUserOverlayPrefix).empty();
  if (seen.trusted || !entry.IsDirectory() || depth > limits::kDepth) return;
  layer.ForEachChild(
      entry, [&](SourceEntry child) { LookForMarks(layer, std::move(child), depth + 1, seen); });
}

}  // namespace

std::string_view FindMarkPrefix(const EntryReader& layer) {
  // Look at the root first. From Linux 6.6 on, mounting marks the root. On older kernels, the first
  // copy-up usually does.
  Xattrs root = layer.Root().xattrs;
  if (!TakeMarks(root, kOverlayPrefix).empty()) return kOverlayPrefix;
  const Xattrs user_marks = TakeMarks(root, kUserOverlayPrefix);
  if (user_marks.contains("uuid") || user_marks.contains("impure")) return kUserOverlayPrefix;
  if (!layer.SeesTrustedXattrs()) {
    Fail(ErrorKind::kContent,
         "only root (CAP_SYS_ADMIN) can see which directories of a writable layer were replaced or "
         "renamed; run this with sudo");
  }
  MarksSeen seen;
  LookForMarks(layer, layer.Root(), 0, seen);
  return seen.user && !seen.trusted ? kUserOverlayPrefix : kOverlayPrefix;
}

Xattrs TakeMarks(Xattrs& xattrs, std::string_view prefix) {
  Xattrs marks;
  Xattrs shown;
  for (auto& [name, value] : xattrs) {
    if (!name.starts_with(prefix)) {
      shown[name] = std::move(value);
    } else if (const std::string rest = name.substr(prefix.size()); rest.starts_with(kEscape)) {
      shown[std::string(prefix) + rest.substr(kEscape.size())] = std::move(value);
    } else {
      marks[rest] = std::move(value);
    }
  }
  xattrs = std::move(shown);
  return marks;
}

}  // namespace dsec

#include "builder/tar/tar_acl.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

uint16_t LinuxTag(int tag) {
  switch (tag) {
    case ARCHIVE_ENTRY_ACL_USER_OBJ:
      return ACL_USER_OBJ;
    case ARCHIVE_ENTRY_ACL_USER:
      return ACL_USER;
    case ARCHIVE_ENTRY_ACL_GROUP_OBJ:
      return ACL_GROUP_OBJ;
    case ARCHIVE_ENTRY_ACL_GROUP:
      return ACL_GROUP;
    case ARCHIVE_ENTRY_ACL_MASK:
      return ACL_MASK;
    default:
      return ACL_OTHER;
  }
}

// Returns the entry's ACL rules of one type, in the order that the kernel requires.
std::vector<posix_acl_xattr_entry> RulesOf(archive_entry* entry, int type) {
  std::vector<posix_acl_xattr_entry> rules;
  if (archive_entry_acl_reset(entry, type) == 0) return rules;
  int rule_type = 0;
  int permissions = 0;
  int tag = 0;
  int id = 0;
  const char* name = nullptr;
  while (archive_entry_acl_next(entry, type, &rule_type, &permissions, &tag, &id, &name) ==
         ARCHIVE_OK) {
    const bool named = tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP;
    if (named && id == -1) {
      // Looking the name up here would make the layer depend on this machine.
      Fail(ErrorKind::kContent,
           "the ACL names '{}' without a number; make the tar with --numeric-owner or --xattrs",
           name != nullptr ? name : "");
    }
    rules.push_back({LinuxTag(tag), static_cast<uint16_t>(permissions & 7),
                     static_cast<uint32_t>(named ? id : ACL_UNDEFINED_ID)});
  }
  std::ranges::sort(rules, {}, [](const auto& rule) { return std::pair(rule.e_tag, rule.e_id); });
  return rules;
}

}  // namespace

void AddAcls(archive_entry* entry, Attributes& attributes) {
  constexpr const char* kAccess = "system.posix_acl_access";
  for (const auto& [type, name] :
       {std::pair(ARCHIVE_ENTRY_ACL_TYPE_ACCESS, kAccess),
        std::pair(ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, "system.posix_acl_default")}) {
    if (attributes.xattrs.contains(name)) continue;
    const std::vector<posix_acl_xattr_entry> rules = RulesOf(entry, type);
    if (rules.empty()) continue;
    std::string& value = attributes.xattrs[name];
    Append<uint32_t>(value, POSIX_ACL_XATTR_VERSION);
    for (const posix_acl_xattr_entry& rule : rules) Append(value, rule);
  }

  // When a file has an ACL, the group bits of its mode must hold the ACL's mask. libarchive puts
  // the owning group's permissions there instead.
  const auto access = attributes.xattrs.find(kAccess);
  if (access == attributes.xattrs.end()) return;
  const std::string& value = access->second;
  for (size_t at = sizeof(uint32_t); at + sizeof(posix_acl_xattr_entry) <= value.size();
       at += sizeof(posix_acl_xattr_entry)) {
    const auto rule = Load<posix_acl_xattr_entry>(&value[at]);
    if (rule.e_tag == ACL_MASK)
      attributes.mode = (attributes.mode & ~070U) | (rule.e_perm & 7) << 3;
  }
}

}  // namespace dsec

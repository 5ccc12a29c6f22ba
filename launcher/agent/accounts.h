// Looks up users and groups in an environment's /etc/passwd and /etc/group.
//
// We parse these files ourselves, because the C library would load the environment's own code to do
// the lookup.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace dsec {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // Sorted. Includes `gid`.
  std::string home = "/";
};

// `user` is NAME, UID, NAME:GROUP or UID:GID, or empty for root. `passwd` and `group` are the
// contents of the two files. As in Docker, a numeric id needs no entry in them, and giving a GROUP
// drops the user's other groups.
Account ResolveAccount(std::string_view user, std::string_view passwd, std::string_view group);

}  // namespace dsec

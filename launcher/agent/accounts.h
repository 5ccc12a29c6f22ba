// Users and groups as an image defines them. The C library is no help here: it would load the
// image's own code to look them up.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace dsec {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;  // Sorted, with `gid` among them.
  std::string home = "/";
};

// `user` is NAME, UID, NAME:GROUP or UID:GID, or empty for root. `passwd` and `group` are the text
// of the image's files. As in Docker, numbers need no entry, and a named group is the only one.
Account ResolveAccount(std::string_view user, std::string_view passwd, std::string_view group);

}  // namespace dsec

#include "fs/fuse/tree_operations.h"

#include <unistd.h>

#include <climits>
#include <cstring>

#include "fs/log/log.h"

namespace dsec {
namespace {

// Nothing in the tree ever changes.
constexpr double kForever = 1e9;

// Runs `operation`, and replies with EIO if it throws. Sending the reply must be the operation's
// last step.
template <typename Operation>
void Answer(fuse_req_t request, const Operation& operation) {
  try {
    operation(*static_cast<ServedTree*>(fuse_req_userdata(request)));
  } catch (const std::exception& error) {
    Log(Severity::kError, "lookup_failed", {{"error", error.what()}});
    fuse_reply_err(request, EIO);
  }
}

fuse_entry_param EntryOf(ServedTree& tree, std::optional<uint64_t> inode) {
  // With no inode, the kernel remembers that the name is absent.
  fuse_entry_param entry{
      .ino = inode.value_or(0), .attr_timeout = kForever, .entry_timeout = kForever};
  if (inode) entry.attr = tree.Describe(*inode);
  return entry;
}

void OnInit(void* /*tree*/, fuse_conn_info* connection) {
  FuseConnection::Negotiate(*connection, LayerDevice::kLargestRead);
  connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
  // ACL support makes the kernel check permissions. A mount without root skips that: its owner can
  // read every file, and other users can read none.
  if (geteuid() == 0) connection->want |= connection->capable & FUSE_CAP_POSIX_ACL;
}

void OnLookup(fuse_req_t request, fuse_ino_t directory, const char* name) {
  if (std::strlen(name) > NAME_MAX) return void(fuse_reply_err(request, ENAMETOOLONG));
  Answer(request, [&](ServedTree& tree) {
    const fuse_entry_param entry = EntryOf(tree, tree.Find(directory, name));
    fuse_reply_entry(request, &entry);
  });
}

void OnGetAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*file*/) {
  Answer(request, [&](ServedTree& tree) {
    const struct stat status = tree.Describe(inode);
    fuse_reply_attr(request, &status, kForever);
  });
}

void OnReadLink(fuse_req_t request, fuse_ino_t link) {
  Answer(request,
         [&](ServedTree& tree) { fuse_reply_readlink(request, tree.TargetOf(link).c_str()); });
}

// After ENOSYS, the kernel sends no more open requests, and keeps a file's pages from one open to
// the next.
void OnOpen(fuse_req_t request, fuse_ino_t /*file*/, fuse_file_info* /*info*/) {
  fuse_reply_err(request, ENOSYS);
}

void OnRead(fuse_req_t request, fuse_ino_t file, size_t size, off_t offset,
            fuse_file_info* /*info*/) {
  Answer(request, [&](ServedTree& tree) {
    if (size > LayerDevice::kLargestRead) Fail("the kernel asks for {} bytes at once", size);
    tree.Read(file, offset, static_cast<uint32_t>(size), FuseConnection::ReplyLater(request));
  });
}

void OnSeek(fuse_req_t request, fuse_ino_t file, off_t offset, int whence,
            fuse_file_info* /*info*/) {
  Answer(request, [&](ServedTree& tree) {
    const std::optional<uint64_t> found = tree.Seek(file, offset, whence == SEEK_DATA);
    found ? fuse_reply_lseek(request, static_cast<off_t>(*found)) : fuse_reply_err(request, ENXIO);
  });
}

void OnDescribeAll(fuse_req_t request, fuse_ino_t /*inode*/) {
  Answer(request, [&](ServedTree& tree) {
    const struct statvfs status = tree.DescribeAll();
    fuse_reply_statfs(request, &status);
  });
}

template <bool kWithAttributes>
void OnList(fuse_req_t request, fuse_ino_t directory, size_t size, off_t offset,
            fuse_file_info* /*info*/) {
  Answer(request, [&](ServedTree& tree) {
    const ServedTree::Listing listing = tree.List(directory);
    std::string buffer(size, '\0');
    size_t used = 0;
    for (off_t next = offset; next >= 0 && next < std::ssize(*listing);) {
      const ServedTree::Entry& listed = (*listing)[next++];
      const std::string name(listed.name);
      fuse_entry_param entry =
          EntryOf(tree, kWithAttributes ? std::optional(listed.inode) : std::nullopt);
      entry.attr.st_ino = listed.inode;
      entry.attr.st_mode = listed.mode;
      const size_t needed = kWithAttributes
                                ? fuse_add_direntry_plus(request, &buffer[used], size - used,
                                                         name.c_str(), &entry, next)
                                : fuse_add_direntry(request, &buffer[used], size - used,
                                                    name.c_str(), &entry.attr, next);
      if (needed > size - used) break;
      used += needed;
    }
    fuse_reply_buf(request, buffer.data(), used);
  });
}

// A `room` of 0 asks for the size.
void ReplySized(fuse_req_t request, const std::string& bytes, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, bytes.size());
  } else if (room < bytes.size()) {
    fuse_reply_err(request, ERANGE);
  } else {
    fuse_reply_buf(request, bytes.data(), bytes.size());
  }
}

void OnGetXattr(fuse_req_t request, fuse_ino_t inode, const char* name, size_t room) {
  Answer(request, [&](ServedTree& tree) {
    const Xattrs xattrs = tree.XattrsOf(inode);
    const auto found = xattrs.find(name);
    found != xattrs.end() ? ReplySized(request, found->second, room)
                          : void(fuse_reply_err(request, ENODATA));
  });
}

void OnListXattrs(fuse_req_t request, fuse_ino_t inode, size_t room) {
  Answer(request, [&](ServedTree& tree) {
    std::string names;
    for (const auto& [name, value] : tree.XattrsOf(inode)) {
      // As on other filesystems, trusted.* attributes are listed only for root, who alone can read
      // them.
      if (fuse_req_ctx(request)->uid == 0 || !name.starts_with("trusted."))
        names.append(name).push_back('\0');
    }
    ReplySized(request, names, room);
  });
}

}  // namespace

std::shared_ptr<FuseConnection> ConnectTree(std::shared_ptr<ServedTree> tree, Fd device,
                                            const Fd& journal) {
  fuse_lowlevel_ops operations{};
  operations.init = OnInit;
  operations.lookup = OnLookup;
  operations.getattr = OnGetAttributes;
  operations.readlink = OnReadLink;
  operations.open = OnOpen;
  operations.read = OnRead;
  operations.lseek = OnSeek;
  operations.statfs = OnDescribeAll;
  operations.readdir = OnList<false>;
  operations.readdirplus = OnList<true>;
  operations.getxattr = OnGetXattr;
  operations.listxattr = OnListXattrs;
  return std::make_shared<FuseConnection>(std::move(device), journal, operations, std::move(tree));
}

}  // namespace dsec

#pragma once

#define FUSE_USE_VERSION 34
#include <fuse_lowlevel.h>

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "base/error.h"
#include "fs/handover/request_journal.h"

namespace dsec {

// Serves a FUSE filesystem that someone else has mounted, and goes on where a killed worker left
// off. So a filesystem's inode numbers must not depend on what it has been asked before.
class FuseConnection : public std::enable_shared_from_this<FuseConnection> {
 public:
  // `device` is the open /dev/fuse. The operations get `filesystem` as their user data.
  FuseConnection(Fd device, const Fd& journal, const fuse_lowlevel_ops& operations,
                 std::shared_ptr<void> filesystem);
  ~FuseConnection();

  // Its threads own it, and end with the filesystem. Then `on_end` is called, once.
  void Start(unsigned threads, std::function<void()> on_end);
  // False as soon as it has been unmounted everywhere.
  bool IsMounted() const;

  // For an operation's `init`.
  static void Negotiate(fuse_conn_info& connection, uint32_t largest_read);
  // For an operation's `read`: what answers it, on any thread, in full or with EIO. Some kernels
  // would fill a short answer with zeros.
  using ReadReply =
      std::function<void(std::span<const std::string_view> pieces, const Error* error)>;
  static ReadReply ReplyLater(fuse_req_t request);

 private:
  void Serve(bool inherited_first);
  // `request` starts with what `slot` holds.
  void Process(RequestJournal::Slot slot, std::span<char> request);
  void Replay(RequestJournal::Slot slot);

  const std::shared_ptr<void> filesystem_;
  RequestJournal journal_;
  const int device_;  // The session's.
  fuse_session* session_ = nullptr;
  std::once_flag ended_;
  std::function<void()> on_end_;
};

}  // namespace dsec

// A FUSE request loop that can be taken over by another process.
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

// Serves a FUSE filesystem that another process has mounted, and answers the requests that a killed
// worker left in the journal. The filesystem's inode numbers must therefore not depend on earlier
// requests.
class FuseConnection : public std::enable_shared_from_this<FuseConnection> {
 public:
  // `device` is the open /dev/fuse. The operations get `filesystem` as their user data.
  FuseConnection(Fd device, const Fd& journal, const fuse_lowlevel_ops& operations,
                 std::shared_ptr<void> filesystem);
  ~FuseConnection();

  // Starts threads that keep this object alive until the filesystem is unmounted. `on_end` is then
  // called once.
  void Start(unsigned threads, std::function<void()> on_end);
  // Returns false as soon as the filesystem has been unmounted everywhere.
  bool IsMounted() const;

  // Sets the connection's options. Call this from the `init` operation.
  static void Negotiate(fuse_conn_info& connection, uint32_t largest_read);
  // The `read` operation calls ReplyLater() to get a function that answers the request from any
  // thread. The answer is either complete or EIO, because some kernels pad a short answer with
  // zeros.
  using ReadReply =
      std::function<void(std::span<const std::string_view> pieces, const Error* error)>;
  static ReadReply ReplyLater(fuse_req_t request);

 private:
  void Serve(bool inherited_first);
  // `request` is the whole request, of which `slot` holds the beginning.
  void Process(RequestJournal::Slot slot, std::span<char> request);
  void Replay(RequestJournal::Slot slot);

  const std::shared_ptr<void> filesystem_;
  RequestJournal journal_;
  const int device_;  // Owned by session_.
  fuse_session* session_ = nullptr;
  std::once_flag ended_;
  std::function<void()> on_end_;
};

}  // namespace dsec

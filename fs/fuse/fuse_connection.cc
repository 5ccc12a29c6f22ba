#include "fs/fuse/fuse_connection.h"

#include <linux/fuse.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <thread>

#include "base/cleanup.h"
#include "base/units.h"
#include "layerstore/core/little_endian.h"

namespace dsec {
namespace {

// The kernel requires a buffer that fits the largest write, although this filesystem gets no
// writes.
constexpr size_t kRequestRoom = kMiB + 8 * kKiB;

constexpr auto kInMemory = static_cast<fuse_buf_flags>(0);

// The request that this thread is processing stays in the journal while any copy of this pointer
// exists.
thread_local std::shared_ptr<Cleanup> current_request;

fuse_in_header HeaderOf(RequestJournal::Slot slot) { return Load<fuse_in_header>(slot.data()); }

void ReplyWith(fuse_req_t request, std::span<const std::string_view> pieces) {
  if (pieces.size() >= IOV_MAX) {
    std::string joined;
    for (const std::string_view piece : pieces) joined += piece;
    fuse_reply_buf(request, joined.data(), joined.size());
    return;
  }
  std::vector<iovec> vectors;
  vectors.reserve(pieces.size());
  for (const std::string_view piece : pieces)
    vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
  fuse_reply_iov(request, vectors.data(), static_cast<int>(vectors.size()));
}

}  // namespace

FuseConnection::FuseConnection(Fd device, const Fd& journal, const fuse_lowlevel_ops& operations,
                               std::shared_ptr<void> filesystem)
    : filesystem_(std::move(filesystem)), journal_(journal), device_(device.get()) {
  char name[] = "dsecfsd";
  char* words[] = {name, nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(1, words);
  session_ = fuse_session_new(&arguments, &operations, sizeof operations, filesystem_.get());
  fuse_opt_free_args(&arguments);
  if (session_ == nullptr) Fail("libfuse cannot start a session");
  if (fuse_session_mount(session_, fmt::format("/dev/fd/{}", device_).c_str()) != 0) {
    fuse_session_destroy(session_);
    Fail("libfuse refuses the connection");
  }
  device.Release();
}

FuseConnection::~FuseConnection() { fuse_session_destroy(session_); }

void FuseConnection::Start(unsigned threads, std::function<void()> on_end) {
  on_end_ = std::move(on_end);
  // libfuse accepts nothing before FUSE_INIT. That request stays in the journal for ever, and is
  // replayed first.
  if (!journal_.inherited().empty()) Replay(journal_.inherited().front());
  for (unsigned i = 0; i < threads; ++i) {
    std::thread([self = shared_from_this(), i] {
      self->Serve(/*inherited_first=*/i == 0);
    }).detach();
  }
}

bool FuseConnection::IsMounted() const {
  pollfd connection{device_, 0, 0};
  return poll(&connection, 1, 0) <= 0 || (connection.revents & POLLERR) == 0;
}

void FuseConnection::Serve(bool inherited_first) {
  for (size_t i = 1; inherited_first && i < journal_.inherited().size(); ++i)
    Replay(journal_.inherited()[i]);
  const auto request = std::make_unique_for_overwrite<char[]>(kRequestRoom);
  for (;;) {
    const RequestJournal::Slot slot = journal_.Take();
    const iovec parts[] = {{slot.data(), slot.size()},
                           {request.get() + slot.size(), kRequestRoom - slot.size()}};
    const ssize_t size = readv(device_, parts, std::size(parts));
    if (size > 0) {
      std::ranges::copy(slot, request.get());
      Process(slot, {request.get(), static_cast<size_t>(size)});
      continue;
    }
    const bool transient = size < 0 && (errno == EINTR || errno == EAGAIN || errno == ENOENT);
    journal_.Release(slot);
    if (!transient) break;
  }
  std::call_once(ended_, on_end_);
}

// A request that was answered just before the worker was killed is answered again. The kernel
// ignores the second answer.
void FuseConnection::Replay(RequestJournal::Slot slot) {
  alignas(fuse_in_header) std::array<char, RequestJournal::kSlotSize> request{};
  std::ranges::copy(slot, request.begin());
  if (HeaderOf(slot).len > slot.size()) {
    // The request did not fit in its slot. Among requests that need an answer, only a lookup of an
    // overlong name is that large.
    const fuse_out_header refusal{sizeof refusal, -ENAMETOOLONG, HeaderOf(slot).unique};
    std::ignore = write(device_, &refusal, sizeof refusal);
    return journal_.Release(slot);
  }
  Process(slot, std::span(request).first(HeaderOf(slot).len));
}

void FuseConnection::Process(RequestJournal::Slot slot, std::span<char> request) {
  if (HeaderOf(slot).opcode != FUSE_INIT) {
    current_request = std::make_shared<Cleanup>(
        [self = shared_from_this(), slot] { self->journal_.Release(slot); });
  }
  const fuse_buf buffer{.size = request.size(), .flags = kInMemory, .mem = request.data()};
  fuse_session_process_buf(session_, &buffer);
  current_request = nullptr;
}

void FuseConnection::Negotiate(fuse_conn_info& connection, uint32_t largest_read) {
  // Without this, a reader that waits for the store cannot be killed.
  connection.want |= connection.capable & FUSE_CAP_ASYNC_DIO;
  connection.want &= ~(FUSE_CAP_SPLICE_READ | FUSE_CAP_AUTO_INVAL_DATA);
  // The kernel also uses this value to limit the size of reads.
  connection.max_write = largest_read;
  // Reads are background requests. With a low limit, one stalled layer could block the reads of all
  // others.
  connection.max_background = connection.congestion_threshold = 65535;
}

FuseConnection::ReadReply FuseConnection::ReplyLater(fuse_req_t request) {
  return [request, kept = current_request](std::span<const std::string_view> pieces,
                                           const Error* error) {
    if (error != nullptr) {
      fuse_reply_err(request, EIO);
    } else {
      ReplyWith(request, pieces);
    }
  };
}

}  // namespace dsec

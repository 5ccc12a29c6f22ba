#include "launcher/agent/client.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/text.h"

namespace dsec::agent {
namespace {

// Commands are numbered from 1, and never reach this id.
constexpr uint64_t kFirstTaskId = 1ULL << 62;
constexpr size_t kMaxProblemBytes = 4096;
constexpr const char* kGone = "the sandbox ended unexpectedly";

Response Failure(const std::string& reason) {
  return {.problem = Problem{static_cast<int>(ErrorKind::kFailed), reason}};
}

}  // namespace

Client::Client(ClientPoller& poller, Fd stream) : poller_(poller), channel_(std::move(stream)) {}

Client::~Client() {
  BestEffort([this] { Close("the sandbox was removed"); });
  const std::scoped_lock lock(poller_.mutex_);
  poller_.links_.erase(number_);
}

Error Client::ToError(const Problem& problem) {
  const auto kind = static_cast<ErrorKind>(problem.kind);
  const bool believed =
      kind == ErrorKind::kUsage || kind == ErrorKind::kNotFound || kind == ErrorKind::kContent;
  return {believed ? kind : ErrorKind::kFailed,
          Printable(problem.text.substr(0, kMaxProblemBytes))};
}

Response Client::AwaitResponse(std::future<Response>& future,
                               const std::function<void()>& while_waiting) {
  while (while_waiting && future.wait_for(std::chrono::seconds(1)) != std::future_status::ready) {
    while_waiting();
  }
  return future.get();
}

uint64_t Client::NewTaskId() {
  const std::scoped_lock lock(mutex_);
  return kFirstTaskId + ++last_id_;
}

void Client::Post(std::string message, std::function<void(Response)> then) {
  if (message.size() + kHeaderSize * 4 > kMaxFrameBytes) {
    Fail(ErrorKind::kUsage, "the request is too large for a sandbox to take");
  }
  std::unique_lock lock(mutex_);
  if (!channel_) {
    const Response failure = Failure(why_lost_);
    lock.unlock();
    if (then) then(failure);
    return;
  }
  const uint64_t id = then ? ++last_id_ : 0;
  if (then) waiting_[id] = std::move(then);
  channel_->Send(EncodeFields(Request{id, std::move(message)}));
  Flush();
}

// A failed write is ignored here, because the next read notices that the peer has gone.
void Client::Flush() {
  const bool more = channel_->Flush() && channel_->unsent() > 0;
  if (std::exchange(watching_writes_, more) != more) {
    poller_.Watch(EPOLL_CTL_MOD, channel_->fd(), number_, more);
  }
}

void Client::Advance() {
  std::vector<std::pair<std::function<void(Response)>, Response>> answered;
  std::string problem;
  try {
    const std::scoped_lock lock(mutex_);
    if (!channel_) return;
    Flush();
    if (!channel_->Fill()) problem = kGone;
    while (const std::optional<std::string_view> frame = channel_->Next()) {
      auto response = DecodeFields<Response>(*frame, "response");
      auto asked = waiting_.extract(response.id);
      if (!asked) Fail("a response matches no pending request");
      if (blames_sandbox_ && response.problem &&
          ToError(*response.problem).kind() == ErrorKind::kFailed) {
        response.problem->kind = static_cast<int>(ErrorKind::kContent);
      }
      answered.emplace_back(std::move(asked.mapped()), std::move(response));
    }
  } catch (const std::exception& error) {
    problem = fmt::format("the sandbox's agent sent garbage: {}", error.what());
  }
  for (auto& [then, response] : answered) then(std::move(response));
  if (!problem.empty()) Lose(problem);
}

void Client::OnLost(std::function<void(const std::string&)> then) {
  std::unique_lock lock(mutex_);
  if (channel_) {
    on_lost_ = std::move(then);
    return;
  }
  lock.unlock();
  then(why_lost_);
}

bool Client::lost() {
  const std::scoped_lock lock(mutex_);
  return !channel_;
}

bool Client::lost_by_peer() {
  const std::scoped_lock lock(mutex_);
  return lost_by_peer_;
}

void Client::End(const std::string& reason, bool by_peer) {
  std::unique_lock lock(mutex_);
  if (!channel_) return;
  // Remove the descriptor from epoll explicitly. Closing it is not enough while a child that is
  // being spawned holds a copy.
  BestEffort([this] { poller_.Watch(EPOLL_CTL_DEL, channel_->fd(), number_, false); });
  channel_.reset();
  why_lost_ = reason;
  lost_by_peer_ = by_peer;
  const auto waiting = std::exchange(waiting_, {});
  const auto on_lost = std::exchange(on_lost_, nullptr);
  lock.unlock();
  for (const auto& [id, then] : waiting) then(Failure(reason));
  if (on_lost) on_lost(reason);
}

ClientPoller::ClientPoller()
    : epoll_(Check(epoll_create1(EPOLL_CLOEXEC), "cannot watch agents")),
      stop_(Check(eventfd(0, EFD_CLOEXEC), "cannot watch agents")) {
  Watch(EPOLL_CTL_ADD, stop_.get(), 0, false);
  thread_ = std::thread([this] { Run(); });
}

ClientPoller::~ClientPoller() {
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

std::shared_ptr<Client> ClientPoller::Connect(Fd stream) {
  const int fd = stream.get();
  auto link = std::make_shared<Client>(*this, std::move(stream));
  {
    const std::scoped_lock lock(mutex_);
    link->number_ = ++last_number_;
    links_[link->number_] = link;
  }
  Watch(EPOLL_CTL_ADD, fd, link->number_, false);
  return link;
}

void ClientPoller::Watch(int operation, int fd, uint64_t number, bool writes) const {
  epoll_event event{.events = writes ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.u64 = number}};
  Check(epoll_ctl(epoll_.get(), operation, fd, &event), "cannot watch an agent");
}

void ClientPoller::Run() {
  for (epoll_event events[64];;) {
    const int count = epoll_wait(epoll_.get(), events, std::size(events), -1);
    for (int i = 0; i < count; ++i) {
      if (events[i].data.u64 == 0) return;
      std::unique_lock lock(mutex_);
      const auto found = links_.find(uint64_t{events[i].data.u64});
      const std::shared_ptr<Client> link = found != links_.end() ? found->second.lock() : nullptr;
      lock.unlock();
      if (link) link->Advance();
    }
  }
}

}  // namespace dsec::agent

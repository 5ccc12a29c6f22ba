// The node's side of the connection to a sandbox's agent. It trusts nothing that the agent sends.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include <atomic>
#include "base/error.h"
#include "launcher/agent/channel.h"
#include "launcher/agent/protocol.h"

namespace dsec::agent {

class ClientPoller;

// Sends the requests of protocol.h to one agent. Safe for concurrent use. Callbacks run on the
// ClientPoller's thread, and must not block.
class Client {
 public:
  Client(ClientPoller& poller, Fd stream);
  ~Client();

  // Sends a request, and passes the response to `then`. If the agent is lost, the response holds a
  // problem, and `then` may run at once on the calling thread.
  template <typename Message>
  void Ask(const Message& message, std::function<void(Response)> then) {
    Post(Header(Message::kType) + EncodeFields(message), std::move(then));
  }

  // Sends a request without asking for a response, so its errors go unreported.
  template <typename Message>
  void Tell(const Message& message) {
    Ask(message, nullptr);
  }

  // Sends a request and waits for the reply. Meanwhile it calls `while_waiting` every second, which
  // may throw to give up.
  template <typename Message>
  typename Message::Reply Call(const Message& message,
                               const std::function<void()>& while_waiting = nullptr) {
    const auto promise = std::make_shared<std::promise<Response>>();
    std::future<Response> future = promise->get_future();
    Ask(message, [promise](Response response) { promise->set_value(std::move(response)); });
    return Decode<Message>(AwaitResponse(future, while_waiting));
  }

  // Returns the reply in `response`, or throws its problem as an Error.
  template <typename Message>
  static typename Message::Reply Decode(const Response& response) {
    if (response.problem) throw ToError(*response.problem);
    return DecodeFields<typename Message::Reply>(response.reply, "agent's reply");
  }
  static Error ToError(const Problem& problem);

  // Returns an unused id for a job that is not a command.
  uint64_t NewTaskId();

  // Calls `then` once, with the reason, when the connection is lost, or at once if it already is.
  void OnLost(std::function<void(const std::string&)> then);
  bool lost();
  // Closes the connection. All pending and future requests fail with `reason`.
  void Close(const std::string& reason) { End(reason, /*by_peer=*/false); }
  // Like Close(), for a connection that the sandbox's side has broken.
  void Lose(const std::string& reason) { End(reason, /*by_peer=*/true); }
  bool lost_by_peer();

  // From now on, an error that the agent reports counts as caused by the sandbox's content. This is
  // for a sandbox whose root controls the agent.
  void BlameErrorsOnSandbox() { blames_sandbox_ = true; }
  bool blames_sandbox() const { return blames_sandbox_; }

 private:
  friend class ClientPoller;

  static Response AwaitResponse(std::future<Response>& future,
                                const std::function<void()>& while_waiting);
  void Post(std::string message, std::function<void(Response)> then);
  void End(const std::string& reason, bool by_peer);
  void Flush();
  void Advance();

  ClientPoller& poller_;
  uint64_t number_ = 0;
  std::atomic<bool> blames_sandbox_ = false;

  std::mutex mutex_;  // Guards all below.
  std::optional<Channel> channel_;
  bool watching_writes_ = false;
  uint64_t last_id_ = 0;
  std::map<uint64_t, std::function<void(Response)>> waiting_;
  std::function<void(const std::string&)> on_lost_;
  std::string why_lost_;
  bool lost_by_peer_ = false;
};

// One thread that reads the responses of all agents. It must outlive its clients.
class ClientPoller {
 public:
  ClientPoller();
  ~ClientPoller();

  std::shared_ptr<Client> Connect(Fd stream);

 private:
  friend class Client;

  void Watch(int operation, int fd, uint64_t number, bool writes) const;
  void Run();

  Fd epoll_;
  Fd stop_;
  std::mutex mutex_;  // Guards the two below.
  uint64_t last_number_ = 0;
  std::map<uint64_t, std::weak_ptr<Client>> links_;
  std::thread thread_;
};

}  // namespace dsec::agent

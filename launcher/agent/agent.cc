#include "launcher/agent/agent.h"

#include <malloc.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/error.h"
#include "launcher/agent/channel.h"
#include "launcher/agent/job.h"

namespace dsec::agent {
namespace {

// Disowned jobs get new ids from here up, above the ids of all commands and tasks.
constexpr uint64_t kFirstDisownedId = 1ULL << 63;

class Agent {
 public:
  Agent(const Resources& resources, Fd connection, Fd listener)
      : processes_(resources), channel_(std::move(connection)), listener_(std::move(listener)) {}

  void Run() {
    while (channel_ || staying_) {
      const auto [new_connection, has_requests] = Wait();
      processes_.Advance();
      if (new_connection) Accept();
      if (has_requests && !new_connection) TakeRequests();
      for (const auto& [name, session] : sessions_) session->Advance();
      for (const auto& [id, job] : jobs_) job->Advance(Now());
      ForgetDisowned();
      std::erase_if(waiting_, [this](const Waiting& waiting) { return Answer(waiting); });
      if (channel_ && !channel_->Flush()) Disconnect();
    }
  }

 private:
  // Tries to answer a request. Returns the encoded reply, or nothing if the request must wait.
  using Attempt = std::function<std::optional<std::string>()>;
  struct Waiting {
    uint64_t id = 0;
    Attempt attempt;
  };

  Moment Now() const {
    const Clock::time_point now = paused_since_.value_or(Clock::now());
    return std::chrono::floor<Moment>(now.time_since_epoch() - time_paused_);
  }

  std::pair<bool, bool> Wait() {
    std::vector<pollfd> watched = {{listener_.get(), POLLIN},
                                   channel_ ? channel_->Watch(true) : pollfd{-1}};
    processes_.Watch(watched);
    for (const auto& [name, session] : sessions_) session->Watch(watched);
    std::optional<Moment> due;
    for (const auto& [id, job] : jobs_) {
      if (const auto wanted = job->Watch(watched, Now()))
        due = std::min(*wanted, due.value_or(*wanted));
    }
    int timeout = -1;
    if (due && !paused_since_) {
      timeout = static_cast<int>(std::chrono::ceil<Duration>(std::max(*due - Now(), {})).count());
    }
    poll(watched.data(), watched.size(), timeout);
    return {watched[0].revents != 0, (watched[1].revents & ~POLLOUT) != 0};
  }

  void Accept() {
    Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) return;
    Disconnect();
    channel_.emplace(std::move(connection));
  }

  void Disconnect() {
    channel_.reset();
    waiting_.clear();
    std::erase_if(jobs_, [](const auto& entry) { return !entry.second->is_command(); });
    for (const auto& [id, job] : jobs_) Handle(Unpace{id});
  }

  void TakeRequests() {
    const bool open = channel_->Fill();
    while (const std::optional<std::string_view> frame = channel_->Next()) {
      const auto request = DecodeFields<Request>(*frame, "request");
      Waiting waiting{request.id};
      // Dispatch at once, so that requests take effect in order. Going through Answer() turns an
      // error into a response, as it does for later attempts.
      const bool refused = Answer({request.id, [&] {
                                     waiting.attempt = Dispatch(request.message);
                                     return std::nullopt;
                                   }});
      if (!refused) waiting_.push_back(std::move(waiting));
    }
    if (!open) Disconnect();
  }

  // Returns true if the request is finished, and false if it must keep waiting.
  bool Answer(const Waiting& waiting) {
    Response response{waiting.id};
    try {
      std::optional<std::string> reply = waiting.attempt();
      if (!reply) return false;
      response.reply = std::move(*reply);
    } catch (const Error& error) {
      response.problem = Problem{static_cast<int>(error.kind()), error.what()};
    }
    // An id of 0 means that the sender wants no response.
    if (waiting.id != 0) channel_->Send(EncodeFields(response));
    return true;
  }

  template <typename Message>
  bool TryAs(std::string_view bytes, Attempt& attempt) {
    if (!HasTag(Message::kType, bytes)) return false;
    const auto message = DecodeFields<Message>(AfterHeader(Message::kType, bytes), "request");
    if constexpr (std::is_same_v<typename Message::Reply, Nothing>) {
      Handle(message);
      attempt = [] { return ""; };
    } else {
      attempt = Handle(message);
    }
    return true;
  }

  Attempt Dispatch(std::string_view bytes) {
    Attempt attempt;
    if (TryAs<Start>(bytes, attempt) || TryAs<Await>(bytes, attempt) ||
        TryAs<Read>(bytes, attempt) || TryAs<Write>(bytes, attempt) ||
        TryAs<Signal>(bytes, attempt) || TryAs<Resize>(bytes, attempt) ||
        TryAs<Unpace>(bytes, attempt) || TryAs<Forget>(bytes, attempt) ||
        TryAs<CloseSession>(bytes, attempt) || TryAs<SetPaused>(bytes, attempt) ||
        TryAs<Stay>(bytes, attempt) || TryAs<Disown>(bytes, attempt) ||
        TryAs<SignalFirstProcess>(bytes, attempt) || TryAs<Extend>(bytes, attempt)) {
      return attempt;
    }
    Fail("the agent does not know this request");
  }

  Job& Find(uint64_t id) {
    const auto found = jobs_.find(id);
    if (found == jobs_.end()) Fail(ErrorKind::kNotFound, "the sandbox has no job {}", id);
    return *found->second;
  }

  void Handle(const Start& start) {
    if (jobs_.contains(start.job)) return;
    std::shared_ptr<Session> session;
    if (!start.session.empty()) {
      std::shared_ptr<Session>& named = sessions_[start.session];
      session = named = named ? named : std::make_shared<Session>(processes_, start);
    }
    jobs_[start.job] = std::make_unique<Job>(start, processes_, std::move(session), Now());
  }

  Attempt Handle(const Await& request) {
    return [this, request]() -> std::optional<std::string> {
      const Job& job = Find(request.job);
      return job.ended() ? std::optional(EncodeFields(job.Result())) : std::nullopt;
    };
  }

  Attempt Handle(const Extend& request) {
    Find(request.job).Extend(request);
    return [this, id = request.job] {
      const Job& job = Find(id);
      const bool waits = !job.ended() && !job.IsOverdue(Now());
      return waits ? std::nullopt : std::optional(EncodeFields(!job.ended()));
    };
  }

  Attempt Handle(const Read& request) {
    if (request.paces) {
      Find(request.job).output().Consume(request.output_offset);
      Find(request.job).errors().Consume(request.errors_offset);
    }
    return [this, request]() -> std::optional<std::string> {
      Job& job = Find(request.job);
      const Read::Reply reply{job.output().From(request.output_offset),
                              job.errors().From(request.errors_offset)};
      if (reply.output.data.empty() && reply.errors.data.empty() && !job.ended()) return {};
      return EncodeFields(reply);
    };
  }

  Attempt Handle(const Write& request) {
    return [this, id = request.job, end = Find(request.job).Write(request)] {
      const Job& job = Find(id);
      const bool waits = job.reads_input() && job.input_taken() < end;
      return waits ? std::nullopt : std::optional(EncodeFields(job.reads_input()));
    };
  }

  void Handle(const Signal& request) { Find(request.job).Signal(request.signal); }
  void Handle(const SignalFirstProcess& request) {
    Find(request.job).SignalFirstProcess(request.signal);
  }
  void Handle(const Resize& request) { Find(request.job).Resize(request.window); }

  void Handle(const Unpace& request) {
    Find(request.job).output().Unpace();
    Find(request.job).errors().Unpace();
  }

  void Handle(const Forget& request) {
    jobs_.erase(request.job);
    // Return freed memory to the kernel, because a node has thousands of idle agents.
    if (jobs_.empty()) malloc_trim(0);
  }

  void Handle(const CloseSession& request) {
    if (const auto closed = sessions_.extract(request.session)) closed.mapped()->Kill();
  }

  void Handle(const SetPaused& request) {
    if (request.paused == paused_since_.has_value()) return;
    if (paused_since_) time_paused_ += Clock::now() - *paused_since_;
    paused_since_ = request.paused ? std::optional(Clock::now()) : std::nullopt;
  }

  void Handle(const Stay& request) {
    staying_ = true;
    std::erase_if(jobs_, [&](const auto& entry) {
      return entry.first <= request.forget_through && entry.second->ended() &&
             std::ranges::count(request.keep, entry.first) == 0;
    });
  }

  void Handle(const Disown& /*request*/) {
    for (const auto& [id, job] : jobs_) Handle(Unpace{id});
    while (!jobs_.empty() && jobs_.begin()->first < kFirstDisownedId) {
      auto entry = jobs_.extract(jobs_.begin());
      entry.key() = kFirstDisownedId + disowned_++;
      jobs_.insert(std::move(entry));
    }
    // Free the names of busy sessions. They are renamed with a leading NUL, which no request uses.
    for (auto& [name, session] : std::exchange(sessions_, {})) {
      const std::string hidden = std::string(1, '\0') + std::to_string(disowned_++);
      sessions_[session->busy() ? hidden : name] = session;
    }
  }

  void ForgetDisowned() {
    for (auto job = jobs_.lower_bound(kFirstDisownedId); job != jobs_.end();) {
      job = job->second->ended() ? jobs_.erase(job) : std::next(job);
    }
  }

  ProcessTable processes_;
  std::optional<Channel> channel_;
  Fd listener_;
  bool staying_ = false;
  std::optional<Clock::time_point> paused_since_;
  Clock::duration time_paused_{};
  std::map<std::string, std::shared_ptr<Session>> sessions_;
  std::map<uint64_t, std::unique_ptr<Job>> jobs_;
  uint64_t disowned_ = 0;
  std::vector<Waiting> waiting_;
};

}  // namespace

void Serve(const Resources& resources, Fd connection, Fd listener) {
  Agent(resources, std::move(connection), std::move(listener)).Run();
}

}  // namespace dsec::agent

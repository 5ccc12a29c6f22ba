#include "launcher/runtime/command_table.h"

#include "base/notice.h"
#include "launcher/runtime/timeout_watch.h"
#include "launcher/runtime/timestamps.h"

namespace dsec {
namespace {

// Each running command costs the agent descriptors, and up to twice its output limit in memory.
constexpr size_t kMaxRunning = 256;

}  // namespace

void CommandTable::Replay(const Json& record, TrajectoryLog::Place place) {
  faults_.Replay(record);
  if (record.contains("sessions")) InheritSessions(record["sessions"]);
  if (record.at("type") == "command") {
    entries_.push_back({place});
    const Json& request = record.at("request");
    if (request.contains("key")) keys_[request["key"]] = {entries_.size(), Fingerprint(request)};
    if (request.contains("session")) {
      sessions_.try_emplace(request["session"], request.value("user", UserOf(sandbox_)),
                            entries_.size());
    }
  } else if (record.at("type") == "session_closed") {
    sessions_.erase(record.at("session"));
  } else if (record.at("type") == "result") {
    entries_.at(record.at("result").at("number").get<size_t>() - 1).result = place;
  } else if (!record.value("kept_processes", true)) {
    last_abandoned_ = entries_.size();
  }
}

void CommandTable::Reattach(const std::function<Assignment(const std::string&)>& find_machine) {
  const std::scoped_lock lock(mutex_);
  for (size_t number = 1; number <= entries_.size(); ++number) {
    if (entries_[number - 1].result) continue;
    const Json record = log_.Read(entries_[number - 1].request);
    Fields request(record.at("request"), "the command");
    agent::Start start = PlanCommand(ReadCommandRequest(request), sandbox_);
    start.job = number;
    JoinSession(start, /*names_user=*/false);
    auto command =
        StartedCommand::Of(record["request"], start, ParseTimestamp(record.at("started_at")));
    Assignment assignment = find_machine(record.value("internal", ""));
    if (number <= last_abandoned_) {
      Abandon(command, *assignment.machine);
    } else {
      Follow(std::move(command), start, std::move(assignment));
    }
  }
}

void CommandTable::Abandon(const StartedCommand& command, const Machine& machine) {
  Json record;
  record["result"] =
      BuildResult(command, machine, faults_, services_.redactor, []() -> agent::Ending {
        Fail("the sandbox moved to another node, and only a VM keeps its processes when it moves");
      });
  entries_[command.description.at("number").get<size_t>() - 1].result =
      log_.Append("result", record);
}

agent::Stay CommandTable::StayRequest() const {
  const std::scoped_lock lock(mutex_);
  agent::Stay stay{entries_.size()};
  for (size_t number = 1; number <= entries_.size(); ++number) {
    if (!entries_[number - 1].result) stay.keep.push_back(number);
  }
  return stay;
}

std::optional<uint64_t> CommandTable::FindKey(const std::optional<std::string>& key,
                                              const Digest& fingerprint) const {
  const auto found = key ? keys_.find(*key) : keys_.end();
  if (found == keys_.end()) return {};
  if (found->second.fingerprint != fingerprint) {
    FailConflict(
        "the key '{}' belongs to command {}, which is a different command; choose a new key",
        Excerpt(found->first), found->second.number);
  }
  return found->second.number;
}

void CommandTable::CheckRoom(const std::string& session) const {
  if (held_) Fail(ErrorKind::kUnavailable, "sandbox {} is moving to another node", sandbox_.id);
  if (closed_) Fail(ErrorKind::kNotFound, "sandbox {} has been removed", sandbox_.id);
  if (log_.IsFull())
    FailConflict(
        "the log of sandbox {} has passed log_size; fork the sandbox to continue with a new log",
        sandbox_.id);
  if (running_.size() >= kMaxRunning) {
    Fail(ErrorKind::kUnavailable, "sandbox {} already runs {} commands, which is the maximum",
         sandbox_.id, kMaxRunning);
  }
  for (const auto& [number, running] : running_) {
    if (session.empty() || running.session != session) continue;
    FailConflict("command {} still runs in session '{}'; wait for it, or kill it", number,
                 Excerpt(session));
  }
}

void CommandTable::JoinSession(agent::Start& start, bool names_user) const {
  const auto session = sessions_.find(start.session);
  if (session == sessions_.end()) return;
  const auto spell = [](const std::string& user) {
    return user.empty() || user == "0" ? "root" : user;
  };
  const std::string& user = session->second.user;
  if (names_user && spell(start.process.user) != spell(user)) {
    FailConflict("session '{}' is a shell of user {}, not of {}; use another session",
                 Excerpt(start.session), Excerpt(spell(user)), Excerpt(spell(start.process.user)));
  }
  start.process.user = user;
}

CommandTable::Sessions CommandTable::sessions() const {
  const std::scoped_lock lock(mutex_);
  Sessions users;
  for (const auto& [name, session] : sessions_) users[name] = session.user;
  return users;
}

void CommandTable::InheritSessions(const Sessions& sessions) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, user] : sessions) sessions_[name] = {user};
}

void CommandTable::CloseSession(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (!sessions_.contains(name)) return;
  log_.Append("session_closed", {{"session", name}});
  sessions_.erase(name);
}

CommandTable::Started CommandTable::Start(CommandSpec command, bool paced,
                                          const std::function<Assignment()>& find_machine) {
  Json record;
  const Json& request = record["request"] = Describe(command);
  const std::optional<std::string> key = command.key;
  const Digest fingerprint = key ? Fingerprint(request) : Digest();
  agent::Start start = PlanCommand(std::move(command), sandbox_);
  start.paced = paced;

  Assignment assignment;
  std::unique_lock lock(mutex_);
  std::optional<uint64_t> earlier = FindKey(key, fingerprint);
  if (!earlier) {
    lock.unlock();
    assignment = find_machine();
    lock.lock();
    earlier = FindKey(key, fingerprint);
  }
  if (earlier) {
    lock.unlock();
    return {Find(*earlier)};
  }
  CheckRoom(start.session);
  JoinSession(start, request.contains("user"));
  if (const uint64_t most = assignment.machine->max_output_bytes(); start.output_limit > most) {
    Fail(ErrorKind::kUsage,
         "sandbox {} has memory for an output limit of {}; for more, create it with that limit",
         sandbox_.id, FormatSize(most));
  }
  const int64_t now = UnixMilliseconds();
  record["number"] = start.job = entries_.size() + 1;
  record["started_at"] = FormatTimestamp(now);
  if (assignment.promise) record["internal"] = assignment.machine->Record();
  entries_.push_back({log_.Append("command", record)});
  if (key) keys_[*key] = {start.job, fingerprint};
  if (!start.session.empty()) sessions_.try_emplace(start.session, start.process.user, start.job);
  Follow(StartedCommand::Of(request, start, now), start, std::move(assignment));
  return {entries_.back().execution, true};
}

void CommandTable::Follow(StartedCommand command, const agent::Start& start,
                          Assignment assignment) {
  const std::shared_ptr<agent::Client> client = assignment.machine->agent();
  const auto session = sessions_.find(start.session);
  command.continues_session =
      session != sessions_.end() && session->second.first_command != start.job;
  command.has_own_machine = assignment.promise.has_value();
  const auto execution = entries_[start.job - 1].execution =
      std::make_shared<Execution>(assignment.machine, std::move(command));
  Cleanup sampling = services_.stalls.Watch(
      ThreadsInCgroup, [&machine = *assignment.machine] { return machine.FindCgroup(); },
      execution->started().sampled);
  running_[start.job] = {std::move(assignment), start.session, std::move(sampling)};
  client->Tell(start);
  if (start.timeout_milliseconds)
    WatchTimeout(services_.workers, execution, Duration(*start.timeout_milliseconds));
  client->Ask(agent::Await{start.job}, [this, execution](agent::Response response) {
    services_.workers.Run([this, execution, response = std::move(response)]() mutable {
      Finish(execution, std::move(response));
    });
  });
}

void CommandTable::Finish(const std::shared_ptr<Execution>& execution, agent::Response response) {
  // Faults on a machine that serves one command do not concern the sandbox's later commands.
  PlatformFaults own;
  Json record;
  Json& result = record["result"] =
      BuildResult(execution->started(), execution->machine(),
                  execution->started().has_own_machine ? own : faults_, services_.redactor,
                  [&] { return agent::Client::Decode<agent::Await>(std::exchange(response, {})); });
  std::optional<TrajectoryLog::Place> place;
  try {
    if (const std::scoped_lock lock(mutex_); left_) {
      running_.erase(execution->number());
      one_ended_.notify_all();
      return;
    }
    place = log_.Append("result", record);
  } catch (const std::exception& error) {
    Warn(error.what());
  }
  services_.metrics.CountCommand(
      sandbox_.backend, result["outcome"],
      static_cast<double>(UnixMilliseconds() - execution->started().unix_milliseconds) / 1000);

  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[execution->number() - 1];
  entry.result = place;
  if (place) entry.execution.reset();
  running_.erase(execution->number());
  last_end_ = Clock::now();
  execution->End(std::move(result), place.has_value());
  one_ended_.notify_all();
}

std::shared_ptr<Execution> CommandTable::Find(uint64_t number) const {
  std::unique_lock lock(mutex_);
  if (number == 0 || number > entries_.size()) {
    Fail(ErrorKind::kNotFound, "sandbox {} has no command {}", sandbox_.id, number);
  }
  const Entry entry = entries_[number - 1];
  lock.unlock();
  if (!entry.result) return entry.execution;
  return std::make_shared<Execution>(std::move(log_.Read(*entry.result).at("result")));
}

std::vector<uint64_t> CommandTable::List(const std::optional<std::string>& key) const {
  const std::scoped_lock lock(mutex_);
  std::vector<uint64_t> numbers;
  if (key && keys_.contains(*key)) numbers.push_back(keys_.at(*key).number);
  while (!key && numbers.size() < entries_.size()) numbers.push_back(numbers.size() + 1);
  return numbers;
}

std::optional<Clock::time_point> CommandTable::idle_since() const {
  const std::scoped_lock lock(mutex_);
  return running_.empty() ? std::optional(last_end_) : std::nullopt;
}

void CommandTable::Hold(bool held) {
  const std::scoped_lock lock(mutex_);
  held_ = held;
}

void CommandTable::Leave() {
  const std::scoped_lock lock(mutex_);
  left_ = true;
  for (const auto& [number, running] : running_) entries_[number - 1].execution->Leave();
}

void CommandTable::Close() {
  std::vector<std::shared_ptr<Machine>> own;
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (const auto& [number, running] : running_) {
    if (running.assignment.promise) own.push_back(running.assignment.machine);
  }
  lock.unlock();
  for (const auto& machine : own) machine->Kill();
  lock.lock();
  one_ended_.wait(lock, [this] { return running_.empty(); });
}

}  // namespace dsec

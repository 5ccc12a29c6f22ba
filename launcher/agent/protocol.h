// What the node says to a sandbox's agent, over any stream of bytes. The agent keeps each job until
// it is told to forget it, so the node may go away and ask again.
//
// A frame is a 32-bit length, then a Request or a Response. Responses come in any order. Agents
// outlive upgrades, so a request never changes: a new one gets a new tag. A reply may grow at its
// end.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/agent/process_spec.h"
#include "layerstore/core/codec.h"

namespace dsec::agent {

// Two streams at their largest limit, or a request with the most that the API takes.
constexpr size_t kMaxFrameBytes = 80 << 20;
// The most of a stream that one Read returns, and that one Write should carry.
constexpr size_t kPieceBytes = 256 << 10;

struct Request {
  uint64_t id = 0;
  std::string message;  // Its header and fields.
  static void Fields(auto& self, auto& visit) { visit(self.id, self.message); }
};

struct Problem {
  int kind = 0;  // An ErrorKind.
  std::string text;
  static void Fields(auto& self, auto& visit) { visit(self.kind, self.text); }
};

struct Response {
  uint64_t id = 0;
  std::optional<Problem> problem;
  std::string reply;
  static void Fields(auto& self, auto& visit) { visit(self.id, self.problem, self.reply); }
};

struct Nothing {
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

// What a job does. All but a command are our own code, in a process that has a command's powers.
enum Task : uint8_t {
  kCommand,
  kPlaceFiles,      // Nothing but `files`.
  kReadFile,        // From `target` to the output.
  kWriteFile,       // From the input to `target`.
  kReadDirectory,   // As a tar.
  kWriteDirectory,  // Likewise.
  kConnect,         // To the port `target`. The output's first byte only says that it is open.
};

struct File {
  std::string path;
  std::optional<uint32_t> mode;
  std::string data;
  static void Fields(auto& self, auto& visit) { visit(self.path, self.mode, self.data); }
};

struct WindowSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
  static void Fields(auto& self, auto& visit) { visit(self.rows, self.columns); }
};

// A command's Start does nothing if the agent has that job. Other tasks end with the connection.
struct Start {
  static constexpr ObjectType kType{"js", "request to start a job"};
  using Reply = Nothing;

  uint64_t job = 0;
  uint8_t task = kCommand;
  // In a session, the last argument is the script, and those before it are the shell.
  ProcessSpec process;
  std::string session;
  // What a command in a session asks for itself. `process` is then the shell's.
  std::optional<std::string> session_directory;
  std::map<std::string, std::string> session_variables;
  std::string input;
  bool more_input = false;
  WindowSize window;
  std::vector<File> files;
  std::string target;
  std::optional<uint32_t> mode;
  std::optional<int64_t> timeout_milliseconds;
  uint64_t output_limit = 0;
  // Output waits for Read, until Unpace or the connection's end.
  bool paced = false;

  static void Fields(auto& self, auto& visit) {
    visit(self.job, self.task, self.process, self.session, self.session_directory,
          self.session_variables, self.input, self.more_input, self.window, self.files, self.target,
          self.mode, self.timeout_milliseconds, self.output_limit, self.paced);
  }
};

// Part of a stream.
struct Piece {
  uint64_t offset = 0;
  std::string data;
  uint64_t end() const { return offset + data.size(); }
  static void Fields(auto& self, auto& visit) { visit(self.offset, self.data); }
};

// What is kept of a stream. Nothing is omitted if the tail starts where the head ends.
struct KeptOutput {
  std::string head;
  Piece tail;
  static void Fields(auto& self, auto& visit) { visit(self.head, self.tail); }
};

struct LimitsHit {
  bool memory = false;
  bool pids = false;
  bool disk = false;
  static void Fields(auto& self, auto& visit) { visit(self.memory, self.pids, self.disk); }
};

struct Ending {
  int status = 0;  // As a shell reports it, or one of those in process_spec.h.
  bool timed_out = false;
  // Why the status is not the command's own, or why a task failed.
  std::optional<Problem> problem;
  LimitsHit limits;
  int64_t microseconds = 0;
  KeptOutput output;
  KeptOutput errors;
  uint64_t cpu_microseconds = 0;
  uint64_t peak_memory_bytes = 0;
  bool started_shell = false;  // Its session had none.

  static void Fields(auto& self, auto& visit) {
    visit(self.status, self.timed_out, self.problem, self.limits, self.microseconds, self.output,
          self.errors);
    // A paused VM of format 1 has an agent that stops here.
    if constexpr (requires { visit.AtEnd(); }) {
      if (visit.AtEnd()) return;
    }
    visit(self.cpu_microseconds, self.peak_memory_bytes, self.started_shell);
  }
};

// Replies when the job has ended.
struct Await {
  static constexpr ObjectType kType{"ja", "request to await a job"};
  using Reply = Ending;
  uint64_t job = 0;
  static void Fields(auto& self, auto& visit) { visit(self.job); }
};

// Replies when there is output at or after an offset, or with none when the job has ended.
struct Read {
  static constexpr ObjectType kType{"jr", "request to read a job's output"};
  struct Reply {
    Piece output;
    Piece errors;
    static void Fields(auto& self, auto& visit) { visit(self.output, self.errors); }
  };
  uint64_t job = 0;
  uint64_t output_offset = 0;
  uint64_t errors_offset = 0;
  // From the reader that the job is paced for.
  bool paces = false;
  static void Fields(auto& self, auto& visit) {
    visit(self.job, self.output_offset, self.errors_offset, self.paces);
  }
};

// Replies when the job has taken it all, with whether it still reads.
struct Write {
  static constexpr ObjectType kType{"jw", "request to write a job's input"};
  using Reply = bool;
  uint64_t job = 0;
  std::optional<uint64_t> offset;
  std::string data;
  bool last = false;
  static void Fields(auto& self, auto& visit) {
    visit(self.job, self.offset, self.data, self.last);
  }
};

struct Signal {
  static constexpr ObjectType kType{"jk", "request to signal a job"};
  using Reply = Nothing;
  uint64_t job = 0;
  int signal = 0;
  static void Fields(auto& self, auto& visit) { visit(self.job, self.signal); }
};

// Unlike Signal, this spares the rest of the job's process group.
struct SignalFirstProcess : Signal {
  static constexpr ObjectType kType{"jo", "request to signal a job's first process"};
};

struct Resize {
  static constexpr ObjectType kType{"jz", "request to resize a terminal"};
  using Reply = Nothing;
  uint64_t job = 0;
  WindowSize window;
  static void Fields(auto& self, auto& visit) { visit(self.job, self.window); }
};

struct Unpace {
  static constexpr ObjectType kType{"ju", "request to let a job run ahead"};
  using Reply = Nothing;
  uint64_t job = 0;
  static void Fields(auto& self, auto& visit) { visit(self.job); }
};

// Ends a task that still runs.
struct Forget {
  static constexpr ObjectType kType{"jf", "request to forget a job"};
  using Reply = Nothing;
  uint64_t job = 0;
  static void Fields(auto& self, auto& visit) { visit(self.job); }
};

struct CloseSession {
  static constexpr ObjectType kType{"jc", "request to close a session"};
  using Reply = Nothing;
  std::string session;
  static void Fields(auto& self, auto& visit) { visit(self.session); }
};

// Stops or starts the clock of timeouts and durations.
struct SetPaused {
  static constexpr ObjectType kType{"jp", "request to stop or start the clock"};
  using Reply = Nothing;
  bool paused = false;
  static void Fields(auto& self, auto& visit) { visit(self.paused); }
};

// Until this, the sandbox ends with the connection. Ended jobs up to `forget_through` that are not
// in `keep` are forgotten.
struct Stay {
  static constexpr ObjectType kType{"jy", "request to outlive the connection"};
  using Reply = Nothing;
  uint64_t forget_through = 0;
  std::vector<uint64_t> keep;
  static void Fields(auto& self, auto& visit) { visit(self.forget_through, self.keep); }
};

// In a copy of a VM: the original's jobs run on, and leave their numbers to the copy's own.
struct Disown {
  static constexpr ObjectType kType{"jd", "request to disown all jobs"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

}  // namespace dsec::agent

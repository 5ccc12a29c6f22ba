// The messages between a node and a sandbox's agent. They work over any byte stream.
//
// The agent keeps each job until it is told to forget it, so the node can disconnect and ask again
// later. A frame is a 32-bit length followed by a Request or a Response. Responses may come in any
// order.
//
// Running agents survive an upgrade of the node, so an existing request must never change: add a
// new one with a new tag instead. A reply may gain fields at its end.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/agent/process_spec.h"
#include "layerstore/core/codec.h"

namespace dsec::agent {

// Enough for two output streams at their largest limit, or for the API's largest request.
constexpr size_t kMaxFrameBytes = 80 << 20;
// The most bytes of a stream that one Read returns, and that one Write should carry.
constexpr size_t kPieceBytes = 256 << 10;

struct Request {
  uint64_t id = 0;
  std::string message;  // The message's header and fields.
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

// What a job does. Every task but kCommand runs DSec's own code, in a process that has the same
// privileges as a command.
enum Task : uint8_t {
  kCommand,
  kPlaceFiles,      // Only writes `files`.
  kReadFile,        // Copies the file `target` to the output.
  kWriteFile,       // Copies the input to the file `target`.
  kReadDirectory,   // Sends the directory `target` as a tar.
  kWriteDirectory,  // Unpacks a tar into the directory `target`.
  kConnect,         // Relays to the port `target`. The first output byte means "connected".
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

// Starts a job, unless the agent already has one with this id. Commands outlive the connection, but
// other tasks end with it.
struct Start {
  static constexpr ObjectType kType{"js", "request to start a job"};
  using Reply = Nothing;

  uint64_t job = 0;
  uint8_t task = kCommand;
  // In a session, the last argument is the script, and the earlier ones are the shell's command.
  ProcessSpec process;
  std::string session;
  // In a session, `process` describes the shell, and these two apply to this command only.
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
  // If true, the job blocks until Read has taken its output. Unpace or a disconnection ends this.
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

// The kept part of a stream. If the tail starts where the head ends, nothing was dropped.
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
  int status = 0;  // As a shell reports it, or one of the statuses in process_spec.h.
  bool timed_out = false;
  // Why the status is not the command's own, or why a task failed.
  std::optional<Problem> problem;
  LimitsHit limits;
  int64_t microseconds = 0;
  KeptOutput output;
  KeptOutput errors;
  uint64_t cpu_microseconds = 0;
  uint64_t peak_memory_bytes = 0;
  bool started_shell = false;  // Whether a new shell was started for the job's session.

  static void Fields(auto& self, auto& visit) {
    visit(self.status, self.timed_out, self.problem, self.limits, self.microseconds, self.output,
          self.errors);
    // A paused VM that was saved in format 1 has an older agent, whose reply ends here.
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

// Sets how much a job's timeout is extended in all. Unless this is the `last` extension, the reply
// comes when that time is up, and the job gets a moment more in which the node can send another.
// The reply is false if the job has ended instead.
struct Extend {
  static constexpr ObjectType kType{"jx", "request to extend a timeout"};
  using Reply = bool;
  uint64_t job = 0;
  int64_t milliseconds = 0;
  bool last = false;
  static void Fields(auto& self, auto& visit) { visit(self.job, self.milliseconds, self.last); }
};

// Replies once there is output at or after either offset. An empty reply means that the job ended.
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
  // Set by the one reader whose progress a paced job waits for.
  bool paces = false;
  static void Fields(auto& self, auto& visit) {
    visit(self.job, self.output_offset, self.errors_offset, self.paces);
  }
};

// Replies once the job has taken all the data. The reply says whether the job still reads input.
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

// Like Signal, but only for the job's first process, not its whole process group.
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

// Discards a job and its output. A job that is still running is ended.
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

// Stops or restarts the clock that measures timeouts and durations.
struct SetPaused {
  static constexpr ObjectType kType{"jp", "request to stop or start the clock"};
  using Reply = Nothing;
  bool paused = false;
  static void Fields(auto& self, auto& visit) { visit(self.paused); }
};

// Makes the sandbox outlive the connection. Until this request, the sandbox ends when the
// connection does. It also forgets the ended jobs with ids up to `forget_through`, except those in
// `keep`.
struct Stay {
  static constexpr ObjectType kType{"jy", "request to outlive the connection"};
  using Reply = Nothing;
  uint64_t forget_through = 0;
  std::vector<uint64_t> keep;
  static void Fields(auto& self, auto& visit) { visit(self.forget_through, self.keep); }
};

// Sent to a fork of a VM. The jobs inherited from the original keep running under new ids, so that
// the fork can use the old ids for its own jobs.
struct Disown {
  static constexpr ObjectType kType{"jd", "request to disown all jobs"};
  using Reply = Nothing;
  static void Fields(auto& /*self*/, auto& /*visit*/) {}
};

}  // namespace dsec::agent

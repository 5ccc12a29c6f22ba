#include "launcher/runtime/command_spec.h"

#include "base/error.h"
#include "layerstore/format/sha256.h"

namespace dsec {
namespace {

// Twice the size that Linux allows by default for a process's arguments and variables.
constexpr size_t kMaxProcessBytes = 4 * kMiB;
constexpr size_t kMaxFiles = 10000;

agent::File ReadFileField(Fields& fields) {
  agent::File file{.path = fields.RequiredText("path"), .data = fields.Bytes("data").value_or("")};
  if (const auto mode = fields.Count("mode", 0, 07777)) file.mode = *mode;
  fields.ExpectNoMore();
  return file;
}

std::string ScriptFor(const std::vector<std::string>& arguments) {
  std::string script;
  for (const std::string& argument : arguments) {
    script += '\'';
    for (const char byte : argument) script += byte == '\'' ? "'\\''" : std::string(1, byte);
    script += "' ";
  }
  return script;
}

bool IsShellsName(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return c < 128 && (std::isalnum(c) != 0 || c == '_');
  };
  return std::ranges::all_of(name, is_plain) && std::isdigit(name[0]) == 0;
}

ProcessOptions LayOver(ProcessOptions options, const ProcessOptions& below) {
  options.variables.insert(below.variables.begin(), below.variables.end());
  if (!options.directory) options.directory = below.directory;
  if (!options.user) options.user = below.user;
  return options;
}

}  // namespace

agent::WindowSize ReadTerminal(Fields fields) {
  agent::WindowSize size;
  size.rows = static_cast<uint16_t>(fields.Count("rows", 0, UINT16_MAX).value_or(size.rows));
  size.columns =
      static_cast<uint16_t>(fields.Count("columns", 0, UINT16_MAX).value_or(size.columns));
  fields.ExpectNoMore();
  return size;
}

CommandSpec ReadCommandOptions(Fields& fields) {
  CommandSpec spec{.process = ReadProcessOptions(fields),
                   .timeout = fields.Seconds("timeout_seconds"),
                   .input = fields.Bytes("stdin"),
                   .merge = fields.Flag("merge"),
                   .output_bytes = fields.Count("output_bytes", 0, kMaxOutputLimit),
                   .collect = fields.Texts("collect")};
  if (const Json* command = fields.Any("command"); command != nullptr && command->is_string()) {
    spec.script = fields.Text("command");
  } else if (command != nullptr) {
    spec.process.arguments = fields.Texts("command");
    if (spec.process.arguments.empty()) fields.Refuse("command", "a program and its arguments");
  }
  for (Fields& file : fields.Objects("files")) spec.files.push_back(ReadFileField(file));
  if (spec.files.size() > kMaxFiles || spec.collect.size() > kMaxFiles) {
    Fail(ErrorKind::kUsage, "a command takes and returns at most {} files; use a tar", kMaxFiles);
  }
  return spec;
}

CommandSpec ReadCommandRequest(Fields& fields) {
  CommandSpec spec = ReadCommandOptions(fields);
  spec.key = fields.Text("key", kMaxKeyBytes);
  spec.open_input = fields.Flag("open_stdin");
  if (auto terminal = fields.Object("terminal")) spec.terminal = ReadTerminal(std::move(*terminal));
  spec.session = fields.Text("session", kMaxKeyBytes);
  if (spec.session == "") fields.Refuse("session", "a name");
  if (spec.session && (spec.terminal || !spec.files.empty())) {
    Fail(ErrorKind::kUsage, "a command in a session takes no terminal and no files");
  }
  for (const auto& [name, value] : spec.process.variables) {
    if (!spec.session || IsShellsName(name)) continue;
    Fail(ErrorKind::kUsage,
         "a shell cannot set the variable '{}'; leave out the session, or use env(1)",
         Excerpt(name));
  }
  return spec;
}

Json Describe(const CommandSpec& spec) {
  Json object = Json::object();
  PutIfSet(object, "command", spec.script);
  if (!spec.process.arguments.empty()) object["command"] = spec.process.arguments;
  PutProcessOptions(object, spec.process);
  if (spec.timeout)
    object["timeout_seconds"] = std::chrono::duration<double>(*spec.timeout).count();
  if (spec.input) PutBytes(object, "stdin", *spec.input);
  if (spec.merge) object["merge"] = true;
  PutIfSet(object, "output_bytes", spec.output_bytes);
  for (const agent::File& file : spec.files) {
    Json& item = object["files"].emplace_back();
    item["path"] = file.path;
    PutBytes(item, "data", file.data);
    PutIfSet(item, "mode", file.mode);
  }
  if (!spec.collect.empty()) object["collect"] = spec.collect;
  PutIfSet(object, "key", spec.key);
  if (spec.open_input) object["open_stdin"] = true;
  if (spec.terminal) {
    object["terminal"]["rows"] = spec.terminal->rows;
    object["terminal"]["columns"] = spec.terminal->columns;
  }
  PutIfSet(object, "session", spec.session);
  return object;
}

Digest Fingerprint(Json description) {
  description.erase("timeout_seconds");
  return Sha256(ToText(description));
}

agent::Start PlanCommand(CommandSpec command, const SandboxSpec& sandbox) {
  agent::Start start{
      .session = command.session.value_or(""),
      .more_input = command.open_input,
      .window = command.terminal.value_or(agent::WindowSize{}),
      .files = std::move(command.files),
      .output_limit = command.output_bytes.value_or(sandbox.machine.limits.output_bytes)};
  if (command.timeout) start.timeout_milliseconds = command.timeout->count();
  if (command.script) command.process.arguments = {*command.script};
  StreamLayout streams = command.merge ? StreamLayout::kMerged : StreamLayout::kSeparate;
  if (command.terminal) streams = StreamLayout::kTerminal;
  // In a session, the directory and variables apply to this command alone, even if it is the
  // command that starts the shell.
  if (command.session) {
    start.session_directory = std::exchange(command.process.directory, {});
    start.session_variables = std::exchange(command.process.variables, {});
  }
  start.process = ResolveProcess(LayOver(command.process, sandbox.process),
                                 sandbox.machine.environment.defaults, streams,
                                 command.input || command.open_input);
  start.input = std::move(command.input).value_or("");
  if (command.session && !command.script) command.script = ScriptFor(start.process.arguments);
  if (command.script) {
    start.process.arguments = sandbox.shell;
    start.process.arguments.push_back(*command.script);
  }
  if (EncodeFields(start.process).size() + EncodeFields(start.session_variables).size() >
      kMaxProcessBytes) {
    Fail(ErrorKind::kUsage,
         "a command and its variables may take at most {}; send the rest as a file",
         FormatSize(kMaxProcessBytes));
  }
  return start;
}

agent::Start PlanTask(agent::Task task, std::string target, const SandboxSpec& sandbox) {
  const ProcessDefaults& defaults = sandbox.machine.environment.defaults;
  return {.task = task,
          .process = {.directory = Path("/") / sandbox.process.directory.value_or(
                                                   defaults.directory.value_or("")),
                      .user = UserOf(sandbox)},
          .target = std::move(target)};
}

}  // namespace dsec

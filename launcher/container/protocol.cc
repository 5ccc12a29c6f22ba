#include "launcher/container/protocol.h"

#include "base/error.h"
#include "base/socket.h"
#include "base/text.h"

namespace dsec {

bool Tell(int socket, Say kind, std::string_view content, const std::vector<int>& descriptors) {
  try {
    SendMessage(socket, static_cast<char>(kind) + std::string(content), descriptors);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnavailable) throw;
    return false;
  }
}

// Fields between NULs: five fixed ones, the arguments, then names and values in turn.
std::string EncodeProcess(const ProcessSpec& process) {
  std::vector<std::string> fields = {
      process.directory,
      process.user,
      std::to_string(static_cast<int>(process.streams)),
      process.has_input ? "input" : "",
      std::to_string(process.arguments.size()),
  };
  fields.insert(fields.end(), process.arguments.begin(), process.arguments.end());
  for (const auto& [name, value] : process.variables) fields.insert(fields.end(), {name, value});
  return Join(fields, std::string_view("\0", 1));
}

ProcessSpec DecodeProcess(std::string_view bytes) {
  const std::vector<std::string_view> fields = Split(bytes, '\0');
  size_t taken = 0;
  const auto next = [&] { return std::string(fields.at(taken++)); };
  ProcessSpec process;
  process.directory = next();
  process.user = next();
  process.streams = static_cast<StreamLayout>(std::stoi(next()));
  process.has_input = !next().empty();
  process.arguments.resize(std::stoul(next()));
  for (std::string& argument : process.arguments) argument = next();
  while (taken < fields.size()) {
    std::string& value = process.variables[next()];
    value = next();
  }
  return process;
}

}  // namespace dsec

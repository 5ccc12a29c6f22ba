#include "tools/common/manual.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dsec {
namespace {

using Parameter = CommandSummary::Parameter;

std::string EscapeCharacters(std::string_view text, std::string_view specials, const char* escape) {
  std::string escaped;
  for (const char letter : text) {
    if (specials.find(letter) != std::string_view::npos) escaped += escape;
    escaped += letter;
  }
  return escaped;
}

// Escapes text for roff. The leading \& keeps a line from being read as a request.
std::string Roff(std::string_view text) { return "\\&" + EscapeCharacters(text, "\\-", "\\"); }

std::string Synopsis(const std::string& name, const CommandSummary& command) {
  std::string line = fmt::format("\\fB{}\\fR", Roff(name));
  if (!command.subcommands.empty()) return line + " \\fICOMMAND\\fR ...\n";
  line += " [\\fIOPTION\\fR...]";
  for (const Parameter& parameter : command.parameters) {
    if (parameter.flags.empty()) line += fmt::format(" \\fI{}\\fR", Roff(parameter.value));
  }
  return line + (command.takes_command ? " [\\-\\- \\fICMD\\fR...]\n" : "\n");
}

std::string Details(const CommandSummary& command) {
  std::string text;
  for (const auto& [flags, value, help] : command.parameters) {
    text += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", Roff(Join(flags, ", ")),
                        flags.empty() ? "" : " ", Roff(value), Roff(help));
  }
  if (!command.subcommands.empty()) return text;
  return text +
         fmt::format(".PP\nIt exits with {} on a failure of its own, and {} on wrong usage.\n",
                     command.failure_status, command.usage_status);
}

std::string ManPage(const CommandSummary& program, const std::string& version) {
  const bool for_administrators = program.name == "dsecfsd" || program.name == "mount.dsec";
  std::string page = fmt::format(
      ".TH {0} {1} \"\" \"DSec {2}\"\n.SH NAME\n{0} \\- {3}\n.SH SYNOPSIS\n{4}.SH OPTIONS\n{5}",
      EscapeCharacters(program.name, "-", "\\"), for_administrators ? 8 : 1, version,
      Roff(program.help), Synopsis(program.name, program), Details(program));
  if (!program.subcommands.empty()) page += ".SH COMMANDS\n";
  for (const CommandSummary& command : program.subcommands) {
    page += fmt::format(".SS {}\n{}.PP\n{}.\n{}", Roff(command.name),
                        Synopsis(program.name + " " + command.name, command), Roff(command.help),
                        Details(command));
  }
  return page + R"(.SH FILES
.TP
.I /etc/dsec/config.json
Holds the settings that no flag or variable overrides. \fBdsec config\fR shows each, and its source.
.SH SEE ALSO
.BR dsec (1),
.BR dsec\-bench (1),
.BR dsec\-sync (1),
.BR mkdsec\-layer (1),
.BR dsecfsd (8),
.BR mount.dsec (8),
and the manual in \fIshare/doc/dsec\fR.
)";
}

std::string WordsOf(const CommandSummary& command, bool (*wanted)(const Parameter&)) {
  std::vector<std::string> words;
  for (const Parameter& parameter : command.parameters) {
    if (wanted(parameter))
      words.insert(words.end(), parameter.flags.begin(), parameter.flags.end());
  }
  return Join(words, " ");
}

// Completes subcommands and flags. For anything else the shell falls back on file names.
std::string BashCompletion(const CommandSummary& program) {
  const auto all_flags = [](const Parameter&) { return true; };
  std::string cases;
  std::string names;
  for (const CommandSummary& command : program.subcommands) {
    cases += fmt::format("    {}) flags='{}' ;;\n", command.name, WordsOf(command, all_flags));
    names += command.name + " ";
  }
  return fmt::format(R"sh(# shellcheck shell=bash
_{0}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flags choices=
  [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " != *' -- '* ]] || return 0
  case ${{COMP_WORDS[1]}} in
{1}    *) flags='{2}' ;;
  esac
  if [[ $word == -* ]]; then choices=$flags; elif ((COMP_CWORD == 1)); then choices='{3}'; fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}}
complete -o default -F _{0} {0}
)sh",
                     program.name, cases, WordsOf(program, all_flags), Trim(names));
}

std::string ZshQuoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text)
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::string ZshArguments(const CommandSummary& command) {
  std::string line = "_arguments -S";
  for (const auto& [flags, value, help] : command.parameters) {
    for (const std::string& flag : flags) {
      line += " " + ZshQuoted(fmt::format(
                        "*{}[{}]{}", flag, EscapeCharacters(help, "\\[]", "\\"),
                        value.empty() ? "" : ":" + EscapeCharacters(value, ":", "\\") + ":_files"));
    }
  }
  return line + " '*:argument:_files'";
}

std::string ZshCompletion(const CommandSummary& program) {
  const std::string head = fmt::format("#compdef {}\n", program.name);
  if (program.subcommands.empty()) return head + ZshArguments(program) + "\n";
  std::string names;
  std::string cases;
  for (const CommandSummary& command : program.subcommands) {
    names += " " + ZshQuoted(command.name + ":" + command.help);
    cases += fmt::format("  {}) {} ;;\n", command.name, ZshArguments(command));
  }
  return head + fmt::format(R"(local -a subcommands=({} )
((CURRENT > 2)) || {{ _describe command subcommands; return }}
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                            names, cases);
}

}  // namespace

std::string Describe(const CommandSummary& program, const std::string& format,
                     const std::string& version) {
  if (format == "man") return ManPage(program, version);
  if (format == "bash") return BashCompletion(program);
  if (format == "zsh") return ZshCompletion(program);
  Fail(ErrorKind::kUsage, "'{}' is not a format; choose man, bash or zsh", format);
}

}  // namespace dsec

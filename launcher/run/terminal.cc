#include "launcher/run/terminal.h"

#include <termios.h>
#include <unistd.h>

namespace dsec {

Cleanup EnterRawMode() {
  termios before{};
  Check(tcgetattr(STDIN_FILENO, &before), "cannot read the terminal's mode");
  termios raw = before;
  cfmakeraw(&raw);
  Check(tcsetattr(STDIN_FILENO, TCSANOW, &raw), "cannot put the terminal in raw mode");
  return Cleanup([before] { tcsetattr(STDIN_FILENO, TCSANOW, &before); });
}

winsize OwnWindowSize() {
  for (const int ours : {STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO}) {
    winsize found{};
    if (ioctl(ours, TIOCGWINSZ, &found) == 0 && found.ws_col != 0) return found;
  }
  return {.ws_row = 24, .ws_col = 80};
}

}  // namespace dsec

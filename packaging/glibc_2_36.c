// The functions that glibc 2.36 added and that the self-contained folder uses, for an older glibc.
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

void arc4random_buf(void* buffer, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = getrandom((char*)buffer + done, size - done, 0);
    if (count < 0 && errno != EINTR) abort();
    if (count > 0) done += (size_t)count;
  }
}

uint32_t arc4random(void) {
  uint32_t number = 0;
  arc4random_buf(&number, sizeof number);
  return number;
}

// Each of these is its system call and nothing more, and has at most five arguments.
#define SYSTEM_CALL(name)                            \
  int name(long a, long b, long c, long d, long e) { \
    return (int)syscall(SYS_##name, a, b, c, d, e);  \
  }

SYSTEM_CALL(fsconfig)
SYSTEM_CALL(fsmount)
SYSTEM_CALL(fsopen)
SYSTEM_CALL(mount_setattr)
SYSTEM_CALL(move_mount)
SYSTEM_CALL(open_tree)

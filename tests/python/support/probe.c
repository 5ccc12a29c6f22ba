// Runs in a sandbox, and reports what a shell cannot find out.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REPORT(name, call) printf("%s %s\n", name, (call) < 0 ? strerrorname_np(errno) : "ok")

// The pointers are bad, so a call that gets past the filter does nothing, and most say so with
// another error than EPERM.
static void TryForbiddenCalls(void) {
  void* bad = (void*)1;
  const int file = open("/bin/probe", O_RDONLY);
  REPORT("mount", syscall(SYS_mount, bad, bad, bad, 0, bad));
  REPORT("umount2", syscall(SYS_umount2, bad, 0));
  REPORT("fsconfig", syscall(SYS_fsconfig, -1, 0, bad, bad, 0));
  REPORT("open_tree", syscall(SYS_open_tree, -1, bad, 0));
  REPORT("init_module", syscall(SYS_init_module, bad, 0, bad));
  REPORT("finit_module", syscall(SYS_finit_module, -1, bad, 0));
  REPORT("delete_module", syscall(SYS_delete_module, bad, 0));
  REPORT("XFS_IOC_SWAPEXT", syscall(SYS_ioctl, file, 0xc0c0586dUL, bad));
  // The kernel ignores the upper half, which a filter must therefore ignore too.
  REPORT("XFS_IOC_SWAPEXT+high", syscall(SYS_ioctl, file, 0x1c0c0586dUL, bad));
  REPORT("XFS_IOC_EXCHANGE_RANGE", syscall(SYS_ioctl, file, 0x40285881UL, bad));
  REPORT("EXT4_IOC_MOVE_EXT", syscall(SYS_ioctl, file, 0xc028660fUL, bad));
  int unread = 0;
  REPORT("FIONREAD", ioctl(file, FIONREAD, &unread));
}

static double Seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static void PrintShareOfACore(void) {
  const double began = Seconds(CLOCK_MONOTONIC), used = Seconds(CLOCK_PROCESS_CPUTIME_ID);
  while (Seconds(CLOCK_MONOTONIC) < began + 1) continue;
  printf("%f\n", (Seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (Seconds(CLOCK_MONOTONIC) - began));
}

static void PrintScheduling(void) {
  const struct sched_param priority = {0};
  printf("idle %d\n", sched_getscheduler(0) == SCHED_IDLE);
  sched_setscheduler(0, SCHED_OTHER, &priority);
  printf("still-idle %d\n", sched_getscheduler(0) == SCHED_IDLE);
  unsigned long cookie = 0;
  if (prctl(PR_SCHED_CORE, PR_SCHED_CORE_GET, 0, 0, &cookie) == 0) printf("cookie %lu\n", cookie);
}

static void PrintShareInMemory(const char* path) {
  const int file = open(path, O_RDONLY);
  const size_t size = lseek(file, 0, SEEK_END), pages = size / getpagesize();
  unsigned char* present = malloc(pages + 1);
  if (mincore(mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0), size, present) != 0) exit(1);
  size_t count = 0;
  for (size_t page = 0; page < pages; ++page) count += present[page] & 1;
  printf("%f\n", (double)count / pages);
}

// Greets each client, echoes it, and says goodbye once it has sent everything.
static void Echo(int port) {
  const struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (const void*)&address, sizeof address) != 0) exit(1);
  listen(listener, 64);
  for (;;) {
    const int client = accept(listener, NULL, NULL);
    if (fork() == 0) {
      static char buffer[65536];
      dprintf(client, "hello\n");
      for (ssize_t size; (size = read(client, buffer, sizeof buffer)) > 0;) {
        send(client, buffer, size, 0);
      }
      dprintf(client, "bye\n");
      exit(0);
    }
    close(client);
  }
}

// Removes each hidden file in /dev as soon as it appears.
static void Sweep(void) {
  for (DIR* devices = opendir("/dev");; rewinddir(devices)) {
    for (const struct dirent* entry; (entry = readdir(devices)) != NULL;) {
      if (entry->d_name[0] == '.') unlinkat(dirfd(devices), entry->d_name, 0);
    }
  }
}

// The kernel then meets the missing pages in the middle of a write.
static int WriteFromMapping(const char* path) {
  const int file = open(path, O_RDONLY);
  const off_t size = lseek(file, 0, SEEK_END);
  const void* data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  return write(STDOUT_FILENO, data, size) != size;
}

// Drops the file from memory before each read, so that every read waits for the disk.
static void RereadForever(const char* path, int is_mapped) {
  const int file = open(path, O_RDONLY);
  const off_t size = lseek(file, 0, SEEK_END);
  char* data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
  for (volatile char byte = 0;;) {
    madvise(data, size, MADV_DONTNEED);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    for (off_t at = 0; at < size; at += 1 << 16) {
      if (is_mapped) {
        byte = data[at];
      } else if (pread(file, (char*)&byte, 1, at) != 1) {
        exit(1);
      }
    }
  }
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "calls") == 0) {
    TryForbiddenCalls();
  } else if (argc == 2 && strcmp(argv[1], "spin") == 0) {
    PrintShareOfACore();
  } else if (argc == 2 && strcmp(argv[1], "scheduling") == 0) {
    PrintScheduling();
  } else if (argc == 2 && strcmp(argv[1], "sweep") == 0) {
    Sweep();
  } else if (argc == 2 && strcmp(argv[1], "block") == 0) {
    // The parent sleeps in the kernel, in the same state as a reader that waits for a page.
    if (vfork() == 0) pause();
  } else if (argc == 3 && strcmp(argv[1], "in-memory") == 0) {
    PrintShareInMemory(argv[2]);
  } else if (argc == 3 && strcmp(argv[1], "write-mapped") == 0) {
    return WriteFromMapping(argv[2]);
  } else if (argc == 4 && strcmp(argv[1], "reread") == 0) {
    RereadForever(argv[3], strcmp(argv[2], "mapped") == 0);
  } else if (argc == 3 && strcmp(argv[1], "echo") == 0) {
    Echo(atoi(argv[2]));
  } else {
    return 2;
  }
  return 0;
}

// Maps a file's second page by the system call's number. The offset is the last argument that `syscall` takes.
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  long page = sysconf(_SC_PAGESIZE), file = fileno(tmpfile());
  if (pwrite(file, "x", 1, page) != 1) return puts("FAIL: no file"), 1;
  char* mapped = (char*)syscall(SYS_mmap, 0L, page, (long)PROT_READ, (long)MAP_SHARED, file, page);
  puts(mapped != MAP_FAILED && *mapped == 'x' ? "PASS" : "FAIL: the offset was lost");
}

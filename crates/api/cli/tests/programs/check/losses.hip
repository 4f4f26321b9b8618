// usage: losses PART. Makes it impossible to keep all that the checker finds.
#include <signal.h>
#include <sys/resource.h>

#include "check.h"

__global__ void wait_for(volatile int* flag) {
  flag[1] = 1;
  while (!*flag) {}
}

int main(int, char** words) {
  std::string part = words[1];
  runtime_works("at first");
  if (part == "full") {
    rlimit none = {0, 0};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &none);
  }
  if (part == "killed") {
    volatile int* flags = pinned<int>(2);
    flags[0] = flags[1] = 0;
    wait_for<<<1, 1>>>(flags);
    while (!flags[1]) usleep(1000);
    raise(SIGKILL);
  }
  if (part == "removed") REQUIRE(!system("rm -r \"$COXA_CHECK_FOLDER\""), "the folder stays");
  if (part == "abrupt") _exit(0);
  upload(std::vector<int>(1));
  return 0;
}

// Opens and closes the library in its first argument. Built with -DPLUGIN it is that library, whose constructor or
// destructor calls `work` while the dynamic loader holds its lock.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef PLUGIN
void work(const char* part);

static void work_if(const char* moment) {
  if (strcmp(getenv("MOMENT"), moment) == 0) work(getenv("PART"));
}

__attribute__((constructor)) static void opened(void) { work_if("dlopen"); }
__attribute__((destructor)) static void closed(void) { work_if("dlclose"); }
#else
int main(int argc, char** argv) {
  alarm(120);
  // The second time, the runtime is already loaded and has its threads.
  for (int turn = 0; turn < 2; turn++) {
    void* library = dlopen(argv[1], RTLD_NOW);
    if (!library || dlclose(library)) return printf("FAIL: %s\n", dlerror()), 1;
    printf("closed\n");
  }
  return 0;
}
#endif

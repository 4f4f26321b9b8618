// Loads a HIP 5 library, a HIP 6 library and libamdhip64.so.7, as a Python process would.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void* find(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* symbol = handle ? dlsym(handle, name) : NULL;
  if (!symbol) exit(printf("FAIL: %s\n", dlerror()));
  return symbol;
}

// What the last error is after a failure and then a success.
static int last_error(const char* library) {
  int (*set_device)(int) = find(library, "hipSetDevice");
  set_device(-1);
  set_device(0);
  return ((int (*)(void))find(library, "hipGetLastError"))();
}

int main(int argc, char** argv) {
  void *cell, *stream;
  ((void (*)(void**, void**))find(argv[1], "create"))(&cell, &stream);
  int digits = 0;
  for (int turn = 0; turn < 3; turn++) digits = ((int (*)(void*, void*))find(argv[2 - turn % 2], "use"))(cell, stream);
  printf("digits %d, last errors %d %d %d\n", digits, last_error("libamdhip64.so.6"),
         last_error("libamdhip64.so.7"), last_error("libamdhip64.so"));
}

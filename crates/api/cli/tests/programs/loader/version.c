// Prints the version of the HIP runtime that it is linked to, or of the one that it is told to open.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char** arguments) {
  void* library = count > 1 ? dlopen(arguments[1], RTLD_NOW) : RTLD_DEFAULT;
  int version, (*get_version)(int*) = dlsym(library, "hipRuntimeGetVersion");
  if ((count > 1 && !library) || !get_version || get_version(&version)) return 1;
  printf("HIP %d\n", version / 10000000);
  return 0;
}

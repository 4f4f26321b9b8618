// The parts of GCC's runtime that are joined into a kernel only when it needs them, or never.
#include <stdio.h>
#include <string.h>

#pragma omp declare target
// What `assert` calls in newlib, which is the device's C library.
__attribute__((weak)) void __assert_func(const char* file, int line, const char* function, const char* condition);
#pragma omp end declare target

int main(int argc, char** argv) {
  int total = 0;
  if (!strcmp(argv[1], "assert")) {
#pragma omp target
    if (argc != 1) __assert_func(__FILE__, __LINE__, "main", "argc == 1");
  } else {
#pragma omp target parallel num_threads(4) map(total)
#pragma omp single
    for (int i = 1; i <= 10; i++) {
#pragma omp task
#pragma omp atomic
      total += i;
    }
  }
  puts(total == 55 ? "PASS" : "FAIL");
}

// `bugs overrun` and `bugs race` each have a bug on the line that is marked. With `clean` after the name, they do not.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1000 };

static long overrun(int last) {
  int* values = calloc(2 * COUNT, sizeof(int));
#pragma omp target teams distribute parallel for map(tofrom : values[0 : COUNT])
  for (int i = 0; i <= last; i++)
    values[i] = i;  // BUG overrun
  long total = 0;
  for (int i = 0; i < COUNT; i++) total += values[i];
  free(values);
  return total;
}

static long race(int is_clean) {
  long total = 0;
  if (is_clean) {
#pragma omp target teams distribute parallel for map(total) reduction(+ : total)
    for (int i = 0; i < COUNT; i++) total += i;
  } else {
#pragma omp target teams distribute parallel for map(total)
    for (int i = 0; i < COUNT; i++)
      total += i;  // BUG race
  }
  return total;
}

int main(int argc, char** argv) {
  int is_clean = argc > 2;
  long total = strcmp(argv[1], "race") ? overrun(is_clean ? COUNT - 1 : COUNT + 31) : race(is_clean);
  puts(total == COUNT * (COUNT - 1) / 2 ? "PASS" : "FAIL");
}

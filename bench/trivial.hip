// The least that a HIP program does.
#include "check.h"

int main() {
  runtime_works("one launch");
}

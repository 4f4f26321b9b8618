// Loading a missing file or something that is not a code object gives an error code, and so does
// going on to use the handle that the failed load left behind.
#include "check.h"

int main() {
  runtime_works("before the bad loads");
  char path[] = "/tmp/module-bad-load-XXXXXX";
  const std::string text(300, 'q');
  int file = mkstemp(path);
  REQUIRE(file >= 0 && write(file, text.data(), text.size()) == ssize_t(text.size()), "cannot write %s", path);
  close(file);

  // Stands in for an uninitialised handle; a failed load may leave it or set it to null.
  hipModule_t module = (hipModule_t)0x5a5a5a5a5a50;
  hipError_t loading_text = hipModuleLoad(&module, path);
  unlink(path);
  int code = WANT(loading_text, hipErrorInvalidImage, hipErrorInvalidKernelFile);
  WANT(hipModuleLoad(&module, path), hipErrorFileNotFound);
  WANT(hipModuleLoadData(&module, text.c_str()), hipErrorInvalidImage, hipErrorInvalidKernelFile);
  WANT(hipModuleLoadData(&module, nullptr), hipErrorInvalidValue);

  hipFunction_t function;
  WANT(hipModuleGetFunction(&function, module, "anything"), hipErrorInvalidHandle, hipErrorNotFound,
       hipErrorInvalidValue);
  WANT(hipModuleUnload(module), hipErrorInvalidHandle, hipErrorNotFound);
  runtime_works("after the bad loads");
  return pass("4 bad loads and 2 uses of the leftover handle refused; a text file gave %s", error_name(code));
}

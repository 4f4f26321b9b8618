// hiprtcLink* joins two modules with typed pointers, one passing the address of a private array to the other.
// Truncated or meaningless bitcode gives an error code instead of ending the process.
//   usage: link KERNEL_BITCODE HELPER_BITCODE
#include "rtc.h"

#include <fstream>
#include <iterator>

static const char *kernel_file, *helper_file;

static std::vector<char> bitcode(const char* file) {
  std::ifstream in(file, std::ios::binary);
  std::vector<char> bytes{std::istreambuf_iterator<char>(in), std::istreambuf_iterator<char>()};
  REQUIRE(bytes.size() > 100, "cannot read %s", file);
  return bytes;
}

static hiprtcResult add(hiprtcLinkState link, std::vector<char>& bytes, const char* name) {
  return hiprtcLinkAddData(link, HIPRTC_JIT_INPUT_LLVM_BITCODE, bytes.data(), bytes.size(), name, 0,
                           nullptr, nullptr);
}

// One input is given in memory and one as a file.
static void link_and_run() {
  int width = 21, height = 10;
  std::vector<int> choices(width * height), wanted(width * height + 32, -1);
  for (int i = 0; i < width * height; i++) choices[i] = i * 7 + i / 5;
  int *picks = upload(choices), *out = upload(wanted);

  std::vector<char> kernel = bitcode(kernel_file);
  hiprtcLinkState link;
  void* code = nullptr;
  size_t size = 0;
  RTC_OK(hiprtcLinkCreate(0, nullptr, nullptr, &link));
  RTC_OK(add(link, kernel, "kernel.bc"));
  RTC_OK(hiprtcLinkAddFile(link, HIPRTC_JIT_INPUT_LLVM_BITCODE, helper_file, 0,
                           nullptr, nullptr));
  RTC_OK(hiprtcLinkComplete(link, &code, &size));
  REQUIRE(code && size > 0, "the link succeeded but made no code");
  hipModule_t module;
  hipFunction_t pick;
  OK(hipModuleLoadData(&module, code));
  OK(hipModuleGetFunction(&pick, module, "pick"));
  RTC_OK(hiprtcLinkDestroy(link));

  void* params[] = {&out, &picks, &width, &height};
  OK(hipModuleLaunchKernel(pick, 3, 3, 1, 8, 4, 1, 0, nullptr, params, nullptr));
  OK(hipDeviceSynchronize());
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) wanted[y * width + x] = (x + 3 * y) * (choices[y * width + x] % 16) + 1;
  device_holds("linked kernel", out, wanted);
  OK(hipModuleUnload(module));
}

static int refusals;
static void refused(const std::string& what, std::vector<char> damaged) {
  std::vector<char> helper = bitcode(helper_file);
  hiprtcLinkState link;
  void* code = nullptr;
  size_t size = 0;
  RTC_OK(hiprtcLinkCreate(0, nullptr, nullptr, &link));
  RTC_OK(add(link, helper, "helper.bc"));
  hiprtcResult result = add(link, damaged, "damaged.bc");
  if (result == HIPRTC_SUCCESS) result = hiprtcLinkComplete(link, &code, &size);
  REQUIRE(result == HIPRTC_ERROR_INVALID_INPUT || result == HIPRTC_ERROR_PROGRAM_CREATION_FAILURE ||
              result == HIPRTC_ERROR_LINKING,
          "%s gave %s", what.c_str(), hiprtcGetErrorString(result));
  RTC_OK(hiprtcLinkDestroy(link));
  refusals++;
}

// Keeps the first `keep` bytes and replaces the others with fixed noise.
static std::vector<char> noise_after(std::vector<char> bytes, size_t keep) {
  unsigned state = 12345;
  for (size_t i = keep; i < bytes.size(); i++) bytes[i] = char((state = state * 1664525u + 1013904223u) >> 24);
  return bytes;
}

int main(int, char** paths) {
  kernel_file = paths[1], helper_file = paths[2];
  link_and_run();
  const std::vector<char> intact = bitcode(kernel_file);
  const size_t half = intact.size() / 8 * 4;
  for (size_t keep : {size_t(1), size_t(4), size_t(40), half, half + 1})
    refused("bitcode cut to " + std::to_string(keep) + " bytes", {intact.begin(), intact.begin() + keep});
  for (size_t keep : {size_t(0), size_t(4), half})
    refused("noise after byte " + std::to_string(keep), noise_after(intact, keep));
  link_and_run();
  return pass("%d damaged inputs gave error codes; intact bitcode linked before and after", refusals);
}

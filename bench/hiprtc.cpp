// Compiles new small kernels with the hiprtc in a library, and prints each one's CPU time in milliseconds.
//   usage: hiprtc LIBRARY COUNT
#include <dlfcn.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

// Child processes count, since Coxa's compilers are children and AMD's are in the process.
static double cpu_ms() {
    double total = 0;
    for (int who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
        rusage usage;
        getrusage(who, &usage);
        for (timeval time : {usage.ru_utime, usage.ru_stime}) total += time.tv_sec * 1e3 + time.tv_usec / 1e3;
    }
    return total;
}

static void* library;

template <class... Arguments> static void call(const char* name, Arguments... arguments) {
    auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    if (function && function(arguments...) == 0) return;
    std::fprintf(stderr, "%s failed\n", name);
    std::exit(1);
}

int main(int count, char** arguments) {
    if (count != 3 || !(library = dlopen(arguments[1], RTLD_NOW))) {
        std::fprintf(stderr, "%s\n", count == 3 ? dlerror() : "usage: hiprtc LIBRARY COUNT");
        return 1;
    }
    for (int left = std::atoi(arguments[2]); left > 0; left--) {
        // The number keeps the kernel out of any cache of results.
        std::string source = R"(extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) y[i] = a * x[i] + y[i] + )" + std::to_string(std::random_device()()) + "; }";
        const char* options[] = {"--offload-arch=gfx90a"};
        void* program;
        size_t bytes;
        double start = cpu_ms();
        call("hiprtcCreateProgram", &program, source.c_str(), "saxpy.hip", 0, nullptr, nullptr);
        call("hiprtcCompileProgram", program, 1, options);
        call("hiprtcGetCodeSize", program, &bytes);
        call("hiprtcDestroyProgram", &program);
        std::printf("%.1f\n", cpu_ms() - start);
    }
}

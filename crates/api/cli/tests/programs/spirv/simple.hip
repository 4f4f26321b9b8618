// As much as LLVM's own SPIR-V back end can compile, which is not HIP's headers.
struct Scale { float factor; int offset; };

extern "C" __attribute__((global)) void scale(float* values, Scale by) {
  int me = __builtin_amdgcn_workitem_id_x();
  values[me] = values[me] * by.factor + by.offset;
}

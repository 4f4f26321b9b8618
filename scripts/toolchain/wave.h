// The wave size of the target being compiled, for hipcc6.
#if defined(__SPIRV__)
#undef __AMDGCN_WAVEFRONT_SIZE  // known only when the code is loaded
#elif defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define HIPCC6_NATIVE_WAVE 32
#else
#define HIPCC6_NATIVE_WAVE 64
#endif

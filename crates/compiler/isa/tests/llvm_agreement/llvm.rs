//! LLVM 22's AMDGPU disassembler, through its C API.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::LazyLock;

use coxa_isa::{Target, WaveSize};
use libloading::Library;

type Create = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const c_char,
    *const c_void,
    c_int,
    *const c_void,
    *const c_void,
) -> *mut c_void;
type Disassemble = unsafe extern "C" fn(*mut c_void, *const u8, u64, u64, *mut c_char, usize) -> usize;

static LLVM: LazyLock<(Create, Disassemble)> = LazyLock::new(|| {
    // SAFETY: the signatures are those of llvm-c/Disassembler.h and llvm-c/Target.h, and the library is
    // never unloaded.
    unsafe {
        let library = Box::leak(Box::new(Library::new("libLLVM.so.22.1").expect("these tests need LLVM 22")));
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            library.get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_bytes()).unwrap()(
            );
        }
        (
            *library.get(b"LLVMCreateDisasmCPUFeatures").unwrap(),
            *library.get(b"LLVMDisasmInstruction").unwrap(),
        )
    }
});

pub struct Disassembler(*mut c_void);

impl Disassembler {
    pub fn new(target: Target, wave: WaveSize) -> Self {
        let true16 = if target.isa_version().major >= 11 { ",+real-true16" } else { "" };
        let features = CString::new(format!("+wavefrontsize{}{true16}", wave.lanes())).unwrap();
        let triple = c"amdgcn-amd-amdhsa";
        let name = CString::new(target.name()).unwrap();
        // SAFETY: the strings outlive the call, and the callbacks may be null.
        let context =
            unsafe { LLVM.0(triple.as_ptr(), name.as_ptr(), features.as_ptr(), null(), 0, null(), null()) };
        assert!(!context.is_null(), "LLVM has no disassembler for {target}");
        Self(context)
    }

    /// The text and size of the first instruction, unless LLVM rejects it or remarks on an operand.
    pub fn decode(&self, code: &[u8]) -> Option<(String, usize)> {
        let mut buffer = [0u8; 512];
        // SAFETY: the context is live and both lengths are those of the slices.
        let size =
            unsafe { LLVM.1(self.0, code.as_ptr(), code.len() as u64, 0, buffer.as_mut_ptr().cast(), 512) };
        let text = CStr::from_bytes_until_nul(&buffer).unwrap().to_str().unwrap().trim();
        (size != 0 && !text.contains("/*") && !text.contains(';')).then(|| (text.replace("  ", " "), size))
    }
}

//! The raw bindings: launches the kernel in the given code object, first with the classic mistake.

use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

use hip_runtime_sys::*;

const COUNT: usize = 48;
const BYTES: usize = COUNT * size_of::<i32>();

#[track_caller]
fn check(status: hipError_t) {
    assert_eq!(status, hipError_t::hipSuccess);
}

fn main() {
    let path = CString::new(std::env::args().nth(1).expect("the path of a code object")).unwrap();
    let input: [i32; COUNT] = std::array::from_fn(|index| 7 * index as i32);
    let mut output = [0; COUNT];
    // SAFETY: each call gets what HIP's header asks for, but for the one mistake, which Coxa refuses.
    let device_name = unsafe {
        check(hipInit(0));
        let mut properties: hipDeviceProp_t = std::mem::zeroed();
        check(hipGetDeviceProperties(&mut properties, 0));

        let mut module = null_mut();
        let mut kernel = null_mut();
        let mut from = null_mut();
        let mut to = null_mut();
        check(hipModuleLoad(&mut module, path.as_ptr()));
        check(hipModuleGetFunction(&mut kernel, module, c"reverse".as_ptr()));
        check(hipMalloc(&mut from, BYTES));
        check(hipMalloc(&mut to, BYTES));
        check(hipMemcpyHtoD(from, input.as_ptr().cast_mut().cast(), BYTES));

        let launch = |mut parameters: [*mut c_void; 2]| {
            let stream = null_mut();
            let parameters = parameters.as_mut_ptr();
            hipModuleLaunchKernel(kernel, 1, 1, 1, COUNT as u32, 1, 1, 0, stream, parameters, null_mut())
        };
        assert_eq!(launch([from, to]), hipError_t::hipErrorInvalidValue);
        check(launch([(&raw mut from).cast(), (&raw mut to).cast()]));
        check(hipMemcpyDtoH(output.as_mut_ptr().cast(), to, BYTES));
        CStr::from_ptr(properties.gcnArchName.as_ptr()).to_string_lossy().into_owned()
    };
    output.reverse();
    assert_eq!(output, input);
    assert!(device_name.starts_with("gfx"));
    println!("PASS hip-runtime-sys: the mistake was refused, and {COUNT} values were right on {device_name}");
}

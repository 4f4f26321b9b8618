//! Calls the C functions by name, as a program would through a stub library.

use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::sync::{LazyLock, Mutex, PoisonError};

use coxa_hip::{AbiVersion, Export, exports};

pub static EXPORTS: LazyLock<Vec<Export>> = LazyLock::new(|| exports().collect());

/// Passes each argument, given as its words, as the System V ABI does. None of them holds a float.
pub fn call_raw(export: &Export, abi: AbiVersion, arguments: &[Vec<u64>]) -> i32 {
    #[repr(C)]
    struct Stack([u64; 32]);
    let mut registers = Vec::new();
    let mut stack = Vec::new();
    for words in arguments {
        let fits = words.len() <= 2 && registers.len() + words.len() <= 6;
        if fits { &mut registers } else { &mut stack }.extend(words);
    }
    let [a, b, c, d, e, f] = std::array::from_fn(|index| registers.get(index).copied().unwrap_or(0));
    let stack = Stack(std::array::from_fn(|index| stack.get(index).copied().unwrap_or(0)));
    type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, Stack) -> i32;
    // SAFETY: a function ignores the registers and stack words beyond its own arguments.
    let function: Function = unsafe { std::mem::transmute(export.function(Some(abi))) };
    function(a, b, c, d, e, f, stack)
}

pub fn call(name: &str, arguments: &[u64]) -> i32 {
    call_in(AbiVersion::Hip6, name, arguments)
}

pub fn call_in(abi: AbiVersion, name: &str, arguments: &[u64]) -> i32 {
    let export = EXPORTS.iter().find(|export| export.name == name).unwrap();
    call_raw(export, abi, &arguments.iter().map(|&word| vec![word]).collect::<Vec<_>>())
}

/// Calls a function whose first argument receives its result.
pub fn make(name: &str, arguments: &[u64]) -> u64 {
    let mut result = 0u64;
    assert_eq!(call(name, &[&[&raw mut result as u64], arguments].concat()), 0, "{name}");
    result
}

/// Collects what `work` writes to standard error.
pub fn stderr_of(work: impl FnOnce()) -> String {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = coxa_testkit::tempdir().unwrap();
    let mut file = std::fs::File::create_new(folder.path().join("stderr")).unwrap();
    // SAFETY: these only move descriptors that are open.
    let original = unsafe { [libc::dup(2), libc::dup2(file.as_raw_fd(), 2)] }[0];
    work();
    // SAFETY: as above.
    unsafe { libc::dup2(original, 2) };
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

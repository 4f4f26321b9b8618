//! The safe API refuses what would go wrong, and keeps memory alive for as long as work needs it.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use coxa::{Argument, Device, Grid, Module, Result};
use coxa_testkit::Build;

const SOURCE: &str = r#"
#define KERNEL __attribute__((global)) void
__attribute__((device, used)) int offsets[2] = {100, 200};
extern "C" KERNEL add(int* values, int amount) { values[__builtin_amdgcn_workitem_id_x()] += amount + offsets[1]; }
extern "C" KERNEL stray(long address) { *(int*)address = 1; }
KERNEL twice(int* values) { values[0] *= 2; }
KERNEL twice(float* values) { values[0] *= 2; }
template <class T> KERNEL negate(T* values) { values[0] = -values[0]; }
template KERNEL negate(short*);
"#;

fn load(source: &str) -> (Device, Module) {
    let device = Device::open(0).unwrap();
    let build = Build::source(source).target("gfx90a").flag("-nogpuinc").flag("-fgpu-allow-device-init");
    (device, device.load(build.code_object()).unwrap())
}

/// A failure in queued work reaches whichever test waits next, so the tests take turns.
fn alone() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

fn launch(
    device: Device,
    module: &Module,
    name: &str,
    threads: u32,
    arguments: &[&dyn Argument],
) -> Result<()> {
    // SAFETY: the tests' kernels keep to their buffers, or fault.
    unsafe { device.stream()?.launch(&module.kernel(name)?, Grid::covering(threads, threads), arguments) }
}

#[test]
fn arguments_must_agree_with_the_metadata() {
    let _turn = alone();
    let (device, module) = load(SOURCE);
    let values = device.upload(&[1, 2]).unwrap();
    let refusal =
        |arguments: &[&dyn Argument]| launch(device, &module, "add", 2, arguments).unwrap_err().to_string();
    assert_eq!(
        refusal(&[&values]),
        "kernel add: it takes 2 arguments, and was given 1 (hipErrorInvalidValue)"
    );
    assert!(refusal(&[&values.address(), &1]).contains("argument 0: it is a pointer, so pass a `Buffer`"));
    assert!(refusal(&[&values, &values]).contains("argument 1: it is a value of 4 bytes, not a pointer"));
    assert!(refusal(&[&values, &1i64]).contains("argument 1: it has 4 bytes, and was given 8"));
    launch(device, &module, "add", 1, &[&values.slice(1..).unwrap(), &5]).unwrap();
    assert_eq!(values.to_vec().unwrap(), [1, 207]);
}

#[test]
fn kernels_and_variables_are_found_by_their_names_in_the_source() {
    let _turn = alone();
    let (device, module) = load(SOURCE);
    let values = device.upload(&[3i16]).unwrap();
    launch(device, &module, "negate<short>", 1, &[&values]).unwrap();
    assert_eq!(values.to_vec().unwrap(), [-3]);
    assert!(
        module.kernel("twice").unwrap_err().to_string().contains("ask for one of _Z5twicePi, _Z5twicePf")
    );
    assert_eq!(module.kernel("_Z5twicePi").unwrap().most_threads(), 1024);
    assert_eq!(module.kernel("thrice").unwrap_err().name(), "hipErrorNotFound");
    assert_eq!(module.variable::<[u8; 3]>("offsets").unwrap_err().code(), 1);
    let offsets = module.variable::<i32>("offsets").unwrap();
    drop(module);
    assert_eq!(offsets.to_vec().unwrap(), [100, 200]);
}

#[test]
fn constructors_run_only_when_asked() {
    let _turn = alone();
    let (_, module) = load(
        "struct S { int v; __attribute__((device)) S() { *(volatile int*)&v = 9; } }; __attribute__((device, used)) S s;",
    );
    assert!(module.variable::<i32>("s").unwrap_err().to_string().contains("call `construct`"));
    // SAFETY: the constructor writes its own variable.
    unsafe { module.construct() }.unwrap();
    assert_eq!(module.variable::<i32>("s").unwrap().to_vec().unwrap(), [9]);
}

#[test]
fn faults_and_bad_input_are_errors() {
    let _turn = alone();
    let (device, module) = load(SOURCE);
    launch(device, &module, "stray", 1, &[&64i64]).unwrap();
    assert_eq!(device.synchronize().unwrap_err().name(), "hipErrorIllegalAddress");
    assert_eq!(device.zeroed::<u64>(usize::MAX).unwrap_err().name(), "hipErrorOutOfMemory");
    assert_eq!(device.load(*b"not code").unwrap_err().name(), "hipErrorInvalidImage");
    assert!(device.compile("int x = ;", &[]).unwrap_err().to_string().contains("expected expression"));
    assert_eq!(Device::open(9).unwrap_err().name(), "hipErrorInvalidDevice");
    let stream = device.stream().unwrap();
    let values = device.zeroed::<[u32; 3]>(3).unwrap();
    assert!(values.write(&[[1; 3]]).is_err() && stream.fill(&values, [1, 2, 3]).is_err());
    assert!(stream.copy(&values.slice(..2).unwrap(), &values.slice(1..).unwrap()).is_err());
    stream.fill(&values, [0x1234_5678; 3]).unwrap();
    assert_eq!(values.to_vec().unwrap(), [[0x1234_5678; 3]; 3]);
    assert!(device.upload::<u8>(&[]).unwrap().to_vec().unwrap().is_empty());
}

#[test]
fn a_graph_keeps_its_buffers_and_kernels() {
    let _turn = alone();
    let (device, module) = load(SOURCE);
    let result = device.zeroed::<i32>(2).unwrap();
    let runs = Arc::new(Mutex::new(0));
    let executable = {
        let sums = device.zeroed::<i32>(2).unwrap();
        let counted = runs.clone();
        let mut inner = device.graph().unwrap();
        let mut outer = device.graph().unwrap();
        // SAFETY: two threads touch two elements.
        let added =
            unsafe { inner.launch(&[], &module.kernel("add").unwrap(), Grid::covering(2, 2), &[&sums, &1]) };
        assert!(outer.fill(&[added.unwrap()], &sums, 0).is_err());
        let child = outer.child(&[], &inner).unwrap();
        let copied = outer.copy(&[child], &result, &sums).unwrap();
        outer.call(&[copied], move || *counted.lock().unwrap() += 1).unwrap();
        outer.instantiate().unwrap()
    };
    drop(module);
    let stream = device.stream().unwrap();
    (0..3).for_each(|_| stream.run(&executable).unwrap());
    assert_eq!((result.to_vec().unwrap(), *runs.lock().unwrap()), (vec![603; 2], 3));
}

#[test]
fn a_host_function_may_own_a_buffer_but_not_wait_for_it() {
    let _turn = alone();
    let device = Device::open(0).unwrap();
    let stream = device.stream().unwrap();
    let values = device.upload(&[1u8]).unwrap();
    let (sender, receiver) = channel();
    let start = stream.record().unwrap();
    stream.call(move || sender.send(values.to_vec()).unwrap()).unwrap();
    let end = stream.record().unwrap();
    assert_eq!(receiver.recv().unwrap().unwrap_err().name(), "hipErrorIllegalState");
    assert!(!end.duration_since(&start).unwrap().is_zero() && end.is_done().unwrap());
}

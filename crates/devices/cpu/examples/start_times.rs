//! For the benchmark: how long a seeded sample of kernels take to start, with no cache.
//!
//! Usage: `start_times COUNT FILE...`. Each line has a kernel's bytes of code, and the milliseconds of CPU time to
//! launch it. The launch is of one workgroup, whose arguments are all zero. It runs until it ends, faults or has looped
//! for a while.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, fs, thread};

use coxa_compile::Driver;
use coxa_cpu::executor::{Config, Executor, LaunchFacts, LaunchRequest};
use coxa_host::settings::Engine;
use coxa_isa::Target;
use coxa_object::{CodeObject, find_fat_binaries};
use coxa_runtime::Shape;
use coxa_testkit::Random;

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];
/// Loading a code object takes longer than starting its kernels, so several are taken from each.
const KERNELS_PER_OBJECT: usize = 5;
const LOOP_LIMIT: Duration = Duration::from_millis(3);

fn main() {
    let mut arguments = env::args().skip(1);
    let count: usize = arguments.next().and_then(|count| count.parse().ok()).expect("a count comes first");
    let read = |file: String| {
        find_fat_binaries(file.as_ref(), fs::read(&file).expect("a file")).expect("device code")
    };
    let binaries: Vec<_> = arguments.flat_map(read).collect();
    let mut random = Random(1);
    let objects = std::iter::repeat_with(|| {
        let binary = &binaries[random.below(binaries.len())];
        let object = binary.choose(Target::from_name(random.pick(&TARGETS))?.into()).ok()?.load().ok()?;
        let kernels = object.kernels().len();
        (kernels > 0).then(|| (Arc::new(object), [(); KERNELS_PER_OBJECT].map(|()| random.below(kernels))))
    });
    let config = Config { engine: Engine::Interpret, threads: Some(1), ..Config::default() };
    let executor = Executor::new(config, Driver::uncached());
    coxa_host::ensure_fault_handler();
    for (object, kernels) in objects.flatten().take(count / KERNELS_PER_OBJECT) {
        let mut image = vec![0; object.image_size()];
        let base = image.as_ptr() as u64;
        object.write_image(&mut image, base);
        for index in kernels {
            let start = milliseconds(|| launch(&executor, &object, index, base));
            println!("{} {start:.3}", object.kernels()[index].code_size);
        }
    }
}

fn launch(executor: &Executor, object: &Arc<CodeObject>, index: usize, image_base: u64) {
    let kernel = &object.kernels()[index];
    let arguments = vec![0u128; kernel.kernarg_bytes as usize / 16 + 5];
    let block = kernel.required_workgroup_size.unwrap_or([kernel.max_workgroup_size.min(256), 1, 1]);
    let cancel = AtomicBool::new(false);
    let request = LaunchRequest {
        kernel: &executor.prepare(object, index),
        image_base,
        kernarg: arguments.as_ptr() as u64,
        shape: Shape::new(block, block, 0),
        stack_bytes: 1024,
        cancel: &cancel,
        interrupt: &|| (),
        tool: None,
    };
    let facts =
        LaunchFacts { shape: request.shape, image_base, arguments: &vec![0; kernel.kernarg_bytes as usize] };
    request.kernel.prepare_launch(facts).expect("it can start");
    let (running, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let cancel = &cancel;
        scope.spawn(move || cancel.store(ended.recv_timeout(LOOP_LIMIT).is_err(), Ordering::Relaxed));
        // SAFETY: with null pointers, the kernel reaches only addresses that are not mapped.
        _ = unsafe { executor.run(&request) };
        drop(running);
    });
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let now = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
    };
    let started = now();
    work();
    now() - started
}

//! The checks of `coxa selftest`. Each is aimed at something in which a real card may differ from Coxa's HSA library.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use coxa_isa::{Target, WaveSize};

use super::bench::{BLOCK_THREADS, Bench, HIP_ERROR_NOT_SUPPORTED, HIP_MEMCPY_DEFAULT, hip, status};

/// Why it did not apply, if it did not.
pub type Outcome = anyhow::Result<Option<&'static str>>;

pub struct Check {
    pub name: &'static str,
    pub run: fn(&Bench) -> Outcome,
    /// Whether it makes a kernel go wrong on purpose.
    pub is_fault: bool,
}

const fn check(name: &'static str, run: fn(&Bench) -> Outcome) -> Check {
    Check { name, run, is_fault: false }
}

pub const CHECKS: &[Check] = &[
    check("copies", copies),
    check("boxes and fills", boxes_and_fills),
    check("kernel", |bench| reverses(bench, bench.target, 1)),
    check("retargeted kernel", retargeted),
    check("eight streams", |bench| reverses(bench, bench.target, 8)),
    check("float atomics", float_atomics),
    check("pinned flag", |bench| greets(bench, bench.pinned(8, 0)?)),
    check("registered flag", registered_flag),
    check("hostcall", hostcall),
    check("cooperative launch", cooperative_launch),
    check("second device", second_device),
    Check { is_fault: true, ..check("trap", trap) },
    Check { is_fault: true, ..check("memory fault", memory_fault) },
];

/// HIP's numbers, which a test compares with its header.
macro_rules! hip_numbers {
    ($($name:ident: $type:ty = $value:expr, $in_header:literal;)*) => {
        $(const $name: $type = $value;)*

        #[test]
        fn numbers_are_those_of_the_header() {
            let own = [(HIP_MEMCPY_DEFAULT, "hipMemcpyDefault"), (HIP_ERROR_NOT_SUPPORTED, "hipErrorNotSupported")];
            let all = own.map(|(value, name)| (i64::from(value), name)).into_iter();
            let all = all.chain([$((i64::from($name), $in_header)),*]);
            let assertions: String = all.map(|(value, name)| format!("static_assert({name} == {value});\n")).collect();
            // It fails unless the source compiles.
            let source = format!("#include <hip/hip_runtime.h>\n{assertions}");
            coxa_testkit::Build::source(source).target("gfx90a").code_object();
        }
    };
}

hip_numbers! {
    NON_COHERENT: u32 = 0x8000_0000, "hipHostMallocNonCoherent";
    ATTACH_GLOBAL: u32 = 1, "hipMemAttachGlobal";
    SET_COARSE_GRAIN: i32 = 100, "hipMemAdviseSetCoarseGrain";
    COOPERATIVE_LAUNCH: i32 = 10, "hipDeviceAttributeCooperativeLaunch";
    MULTIPROCESSOR_COUNT: i32 = 63, "hipDeviceAttributeMultiprocessorCount";
    ILLEGAL_ADDRESS: i32 = 700, "hipErrorIllegalAddress";
    LAUNCH_FAILURE: i32 = 719, "hipErrorLaunchFailure";
}

fn numbers(count: usize) -> Vec<u32> {
    (0..count as u32).map(|index| index.wrapping_mul(0x9e37_79b9) >> 4).collect()
}

/// From the program's own memory, through the device's and through pinned memory, and back.
fn copies(bench: &Bench) -> Outcome {
    let values = numbers(3_500_001);
    let bytes = size_of_val(&values[..]);
    let chain = [
        bench.upload(&values)?,
        bench.allocate(bytes, 0)?,
        bench.pinned(bytes, 0)?,
        bench.allocate(bytes, 0)?,
    ];
    for pair in chain.windows(2) {
        hip!(bench, hipMemcpy(pair[1], pair[0], bytes, HIP_MEMCPY_DEFAULT))?;
    }
    bench.expect_values(chain[3], &values).map(|()| None)
}

/// A copy engine takes a box only if its pitch is a multiple of 4.
fn boxes_and_fills(bench: &Bench) -> Outcome {
    let (width, rows, corner) = (333, 70, 3);
    let source: Vec<u8> = numbers(width * rows).into_iter().map(|number| number as u8).collect();
    for pitch in [1024, 1001] {
        let mut wanted = vec![0u8; pitch * rows];
        let memory = bench.upload(&wanted)?;
        let (from, to) = (source.as_ptr() as u64, memory + corner as u64);
        hip!(bench, hipMemcpy2D(to, pitch, from, width, width, rows, HIP_MEMCPY_DEFAULT))?;
        hip!(bench, hipMemset2D(to + width as u64, pitch, 0x5a, width, rows))?;
        for (row, values) in wanted.chunks_mut(pitch).zip(source.chunks(width)) {
            row[corner..][..width].copy_from_slice(values);
            row[corner + width..][..width].fill(0x5a);
        }
        bench.expect_values(memory, &wanted)?;
    }
    Ok(None)
}

fn reversed(values: &[u32]) -> Vec<u32> {
    let threads = BLOCK_THREADS as usize;
    (0..values.len()).map(|index| values[index ^ (threads - 1)] + (index / threads) as u32).collect()
}

fn reverses(bench: &Bench, target: Target, stream_count: usize) -> Outcome {
    const BLOCKS: u32 = 300;
    let kernel = bench.function(bench.load(target)?, c"reverse")?;
    let values = numbers((BLOCKS * BLOCK_THREADS) as usize);
    let input = bench.upload(&values)?;
    let outputs: Vec<u64> = (0..stream_count).map(|_| bench.upload(&values)).collect::<Result<_, _>>()?;
    for &output in &outputs {
        let mut stream = 0;
        hip!(bench, hipStreamCreate(&mut stream))?;
        bench.launch(kernel, [BLOCKS, BLOCK_THREADS], stream, &[output, input])?;
    }
    outputs.into_iter().try_for_each(|output| bench.expect_values(output, &reversed(&values))).map(|()| None)
}

/// The code is for a GPU with the other size of wave.
fn retargeted(bench: &Bench) -> Outcome {
    let name = if bench.target.native_wave_size() == WaveSize::Wave32 { "gfx90a" } else { "gfx1100" };
    reverses(bench, Target::from_name(name).context("the target is unknown")?, 1)
}

/// In each kind of memory that a program can ask to be coarse-grained.
fn float_atomics(bench: &Bench) -> Outcome {
    const BLOCKS: u32 = 20;
    let kernel = bench.kernel(c"add_one")?;
    let mut managed = 0;
    hip!(bench, hipMallocManaged(&mut managed, 4, ATTACH_GLOBAL))?;
    hip!(bench, hipMemAdvise(managed, 4, SET_COARSE_GRAIN, 0))?;
    for (kind, total) in
        [("device", bench.allocate(4, 0)?), ("pinned", bench.pinned(4, NON_COHERENT)?), ("managed", managed)]
    {
        bench.write(total, &[0f32])?;
        bench.launch(kernel, [BLOCKS, BLOCK_THREADS], 0, &[total])?;
        bench
            .expect_values(total, &[(BLOCKS * BLOCK_THREADS) as f32])
            .with_context(|| format!("in {kind} memory"))?;
    }
    Ok(None)
}

/// The host and a running kernel must each see the other's write to two words.
fn greets(bench: &Bench, address: u64) -> Outcome {
    const PATIENCE: Duration = Duration::from_secs(10);
    // SAFETY: the two words are the host's, and are never freed.
    let [greeting, answer] = unsafe { &*(address as *const [AtomicU32; 2]) };
    [greeting, answer].iter().for_each(|word| word.store(0, SeqCst));
    bench.launch(bench.kernel(c"greet")?, [1, 1], 0, &[address])?;
    let start = Instant::now();
    while greeting.load(SeqCst) == 0 && start.elapsed() < PATIENCE {
        std::thread::yield_now();
    }
    let was_seen = greeting.load(SeqCst) != 0;
    answer.store(1, SeqCst);
    hip!(bench, hipDeviceSynchronize())?;
    ensure!(was_seen, "the host did not see the kernel's write while the kernel ran");
    Ok(None)
}

fn registered_flag(bench: &Bench) -> Outcome {
    let address = Box::leak(Box::new([0u32; 2])).as_mut_ptr() as u64;
    match status!(bench, hipHostRegister(address, 8, 0)) {
        HIP_ERROR_NOT_SUPPORTED => Ok(Some("the driver has no shared virtual memory")),
        status => bench.expect("hipHostRegister", status, 0).and_then(|()| greets(bench, address)),
    }
}

fn hostcall(bench: &Bench) -> Outcome {
    extern "C" fn triple(results: &mut [u64; 2], argument: &u64) {
        results[0] = 3 * argument;
    }
    let result = bench.upload(&[0u64])?;
    match bench.start(bench.kernel(c"call_host")?, [1, 1], 0, &[result, triple as *const () as u64, 14]) {
        HIP_ERROR_NOT_SUPPORTED => return Ok(Some("the link has no PCIe atomics")),
        status => bench.expect("hipModuleLaunchKernel", status, 0)?,
    }
    bench.expect_values(result, &[42u64]).map(|()| None)
}

/// As many blocks as the device is said to hold.
fn cooperative_launch(bench: &Bench) -> Outcome {
    if bench.attribute(COOPERATIVE_LAUNCH)? == 0 {
        return Ok(Some("Coxa has none for this GPU"));
    }
    let (kernel, mut each) = (bench.kernel(c"meet")?, 0);
    hip!(
        bench,
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&mut each, kernel, BLOCK_THREADS as i32, 0)
    )?;
    let blocks = (each * bench.attribute(MULTIPROCESSOR_COUNT)?) as u32;
    let (count, threads) = (bench.upload(&[0u32])?, blocks * BLOCK_THREADS);
    let arguments = [&count, &threads.into()];
    hip!(
        bench,
        hipModuleLaunchCooperativeKernel(kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, 0, arguments.as_ptr())
    )?;
    bench.expect_values(count, &[threads]).map(|()| None)
}

/// A copy between two devices, and then a kernel on one that reads the other's memory.
fn second_device(bench: &Bench) -> Outcome {
    if bench.device_count < 2 {
        return Ok(Some("there is one device"));
    }
    let values = numbers(BLOCK_THREADS as usize);
    let first = bench.upload(&values)?;
    hip!(bench, hipSetDevice(1))?;
    let (second, mut can_access) = (bench.allocate(size_of_val(&values[..]), 0)?, 0);
    hip!(bench, hipMemcpy(second, first, size_of_val(&values[..]), HIP_MEMCPY_DEFAULT))?;
    bench.expect_values(second, &values)?;
    hip!(bench, hipDeviceCanAccessPeer(&mut can_access, 1, 0))?;
    if can_access != 0 {
        hip!(bench, hipDeviceEnablePeerAccess(0, 0))?;
        bench.launch(bench.kernel(c"reverse")?, [1, BLOCK_THREADS], 0, &[second, first])?;
        bench.expect_values(second, &reversed(&values))?;
    }
    Ok(None)
}

fn trap(bench: &Bench) -> Outcome {
    bench.launch(bench.kernel(c"stop")?, [1, 1], 0, &[])?;
    bench
        .expect("hipDeviceSynchronize", status!(bench, hipDeviceSynchronize()), LAUNCH_FAILURE)
        .map(|()| None)
}

/// The copy after it must return, with the error.
fn memory_fault(bench: &Bench) -> Outcome {
    const UNMAPPED: u64 = 0x1000;
    let values = numbers(BLOCK_THREADS as usize);
    let input = bench.upload(&values)?;
    bench.launch(bench.kernel(c"reverse")?, [1, BLOCK_THREADS], 0, &[UNMAPPED, input])?;
    let status = status!(bench, hipMemcpy(input, values.as_ptr() as u64, 4, HIP_MEMCPY_DEFAULT));
    bench.expect("hipMemcpy", status, ILLEGAL_ADDRESS).map(|()| None)
}

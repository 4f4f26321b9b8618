//! Random kernels whose lanes exchange data give the same words as on the interpreter with unoptimised IR.
//!
//! `COXA_TEST_SEEDS=100..200` and `COXA_TEST_TARGETS="gfx803 gfx1201"` choose others. `COXA_TEST_KERNEL=k7` runs one
//! kernel of each seed, and leaves its source and code object in Cargo's `tmp` folder. `COXA_TEST_LANES=64`
//! gives every kernel strips of that width.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, iter, thread};

use coxa_compile::Driver;
use coxa_compile::cpu::StripWidth;
use coxa_cpu::executor::{Config, Executor, Tier};
use coxa_host::settings::Engine;
use coxa_object::CodeObject;
use coxa_testkit::exchanges::{Batch, Exchange};
use coxa_testkit::{Random, test_seeds, test_targets};

use crate::harness::{Kernel, shared};

/// Ends a kernel that hangs. No other comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

const ARRAYS: [&str; 5] = ["a", "b", "c", "out", "reals"];

static ALLOCATIONS: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());

fn allocation_of(address: u64) -> Option<u64> {
    ALLOCATIONS.lock().unwrap().iter().find(|range| range.contains(&address)).map(|range| range.start)
}

/// Words that [`allocation_of`] knows.
struct Allocation(Vec<AtomicU32>);

impl Allocation {
    fn new(words: &[u32]) -> Self {
        let words = shared(words);
        let Range { start, end } = words.as_ptr_range();
        ALLOCATIONS.lock().unwrap().push(start as u64..end as u64);
        Self(words)
    }

    fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }

    fn words(&self) -> Vec<u32> {
        self.0.iter().map(|word| word.load(Ordering::Relaxed)).collect()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        ALLOCATIONS.lock().unwrap().retain(|range| range.start != self.address());
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Placement {
    Separate,
    Carved,
}

type Arrays = [Vec<u32>; ARRAYS.len()];

fn inputs(exchange: &Exchange, random: &mut Random) -> Arrays {
    ARRAYS.map(|name| {
        let word = |_| match name {
            "out" => 0,
            "reals" => (random.next() as i32 as f32 * 1e-7).to_bits(),
            _ => random.next(),
        };
        (0..exchange.words).map(word).collect()
    })
}

fn run(
    kernel: &Kernel<'_>,
    exchange: &Exchange,
    inputs: &Arrays,
    placement: Placement,
) -> Result<Arrays, String> {
    let arrays = inputs.each_ref().map(|words| Allocation::new(words));
    let [mut a, mut b, mut c, out, reals] = arrays.each_ref().map(Allocation::address);
    if placement == Placement::Carved {
        [a, b, c] = exchange.shifts.map(|shift| a + 4 * u64::from(shift));
    }
    let links = Allocation::new([a, b, c].map(|link| [link as u32, (link >> 32) as u32]).as_flattened());
    let [number, stride, offset] = exchange.numbers.map(u64::from);
    let arguments = [a, b, c, links.address(), out, reals, stride << 32 | number, offset];
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                kernel.cancel.store(true, Ordering::Relaxed);
            }
        });
        kernel.launch(exchange.grid, exchange.block, &arguments).map_err(|failure| failure.to_string())
    })?;
    Ok(arrays.each_ref().map(Allocation::words))
}

fn compare(actual: &Arrays, expected: &Arrays) -> Result<(), String> {
    let Some(array) = (0..ARRAYS.len()).find(|&array| actual[array] != expected[array]) else {
        return Ok(());
    };
    let name = ARRAYS[array];
    let actual = &actual[array];
    let expected = &expected[array];
    let wrong: Vec<_> = (0..actual.len()).filter(|&at| actual[at] != expected[at]).collect();
    let at = wrong[0];
    Err(format!(
        "{name}[{at}] is {:#x}, not {:#x}, and {} words differ",
        actual[at],
        expected[at],
        wrong.len()
    ))
}

fn executor(engine: Engine, strip_lanes: Option<u32>, is_always_bespoke: bool) -> Executor {
    let strip_width = strip_lanes.map_or(StripWidth::Cheapest, StripWidth::Lanes);
    let config = Config {
        engine,
        strip_width,
        is_always_bespoke,
        allocation_of,
        threads: Some(1),
        ..Config::default()
    };
    Executor::new(config, Driver::uncached())
}

/// A line for each placement and engine that gives other words.
fn disagreements(object: &Arc<CodeObject>, exchange: &Exchange) -> Vec<String> {
    let mut random = Random(exchange.numbers[0].into());
    let inputs = inputs(exchange, &mut random);
    let name = &exchange.name;
    let interpreter = executor(Engine::Interpret, None, false);
    let reference = Kernel::reference(&interpreter, object, name);
    let [baseline, optimized] =
        [Tier::Baseline, Tier::Optimized].map(|tier| Kernel::in_tier(&interpreter, object, name, tier));
    // Only an engine that is free to choose numbers the work-items of a block with rows in another order.
    let is_free = random.one_in(if exchange.block[1] > 1 { 3 } else { 8 });
    let forced = random.pick(&[1, 8, 8, 16, 16, 32]);
    let asked = env::var("COXA_TEST_LANES").ok().map(|lanes| lanes.parse().unwrap());
    let strip_lanes = asked.or((!is_free).then_some(forced));
    let is_bespoke = random.one_in(3);
    let compiler = executor(Engine::Compile, strip_lanes, is_bespoke);
    // One program serves both placements, so code for the first must not be taken for the second.
    let compiled = Kernel::new(&compiler, object, name);
    let mut found = Vec::new();
    for placement in [Placement::Separate, Placement::Carved] {
        let expected = match run(&reference, exchange, &inputs, placement) {
            Ok(expected) => expected,
            Err(failure) => return vec![format!("{placement:?}, the reference: {failure}")],
        };
        let forms = [
            (&baseline, "baseline".into()),
            (&optimized, "optimised".into()),
            (&compiled, format!("strip_lanes {strip_lanes:?}, bespoke {is_bespoke}")),
        ];
        for (kernel, form) in forms {
            let outcome =
                run(kernel, exchange, &inputs, placement).and_then(|actual| compare(&actual, &expected));
            found.extend(outcome.err().map(|difference| format!("{placement:?}, {form}: {difference}")));
        }
    }
    found
}

/// Gives the number of kernels compared, and the name of each that disagrees.
fn try_seed(seed: u64, target: &str) -> (usize, Vec<String>) {
    let mut batch = Batch::new(seed, target);
    if let Ok(name) = env::var("COXA_TEST_KERNEL") {
        batch.kernels.retain(|kernel| kernel.name == name);
        println!("saved as {}.*", batch.save(env!("CARGO_TARGET_TMPDIR").as_ref()).display());
    }
    let object = Arc::new(CodeObject::parse(batch.code_object()).unwrap());
    let mut failed = Vec::new();
    for exchange @ Exchange { name, source, grid, block, numbers, shifts, .. } in &batch.kernels {
        let found = disagreements(&object, exchange);
        if !found.is_empty() {
            let case = format!("seed {seed} {target} {name}");
            let flags = batch.flags.join(" ");
            let numbers = numbers.map(|number| number as i32);
            let launch = format!("grid {grid:?}, block {block:?}, numbers {numbers:?}, shifts {shifts:?}");
            println!("{case} ({flags}), {launch}\n{}\n{source}", found.join("\n"));
            failed.push(case);
        }
    }
    (batch.kernels.len(), failed)
}

#[test]
fn lanes_exchange_data_as_in_the_reference() {
    let targets = test_targets(&["gfx90a", "gfx942", "gfx1100", "gfx1201"]);
    let cases: Vec<_> =
        test_seeds(0..4).flat_map(|seed| targets.iter().map(move |target| (seed, target))).collect();
    let left = Mutex::new(cases.into_iter());
    let workers = thread::available_parallelism().unwrap().get();
    let next = || left.lock().unwrap().next();
    let work = || Vec::from_iter(iter::from_fn(next).map(|(seed, target)| try_seed(seed, target)));
    let (counts, failed): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).unzip()
    });
    let count = counts.iter().sum::<usize>();
    let failed = failed.concat();
    println!("compared {count} kernels, of which {} disagree", failed.len());
    assert!(count > 0 && failed.is_empty(), "{}", failed.join(", "));
}

//! When kernels are compiled, and when they are not.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use coxa_compile::cpu::{Cpu, StripWidth};
use coxa_compile::{Cache, Driver, Hooks};
use coxa_cpu::executor::{Config, Executor};
use coxa_host::settings::Engine;
use coxa_testkit::{TempDir, tempdir};

use crate::harness::{Kernel, kernels};

/// The thread of each compilation.
static COMPILED_ON: Mutex<Vec<ThreadId>> = Mutex::new(Vec::new());

fn executor(engine: Engine, folder: &TempDir) -> (Executor, Arc<Driver>) {
    let cache = Cache::at(Some(folder.path().into()));
    let compiled = |_: &str, _| COMPILED_ON.lock().unwrap().push(thread::current().id());
    let driver = Driver::new(cache, Hooks { on_compiled: Some(compiled), ..Hooks::default() });
    (Executor::new(Config { engine, ..Config::default() }, driver.clone()), driver)
}

fn compilations_here() -> usize {
    COMPILED_ON.lock().unwrap().iter().filter(|&&thread| thread == thread::current().id()).count()
}

fn assert_churns(kernel: &Kernel<'_>, shape @ [groups, items]: [u32; 2], steps: u32) {
    let churn = |state: u32| {
        (0..steps)
            .fold(state, |state, step| (state ^ state >> 7).wrapping_mul(2_654_435_761).wrapping_add(step))
    };
    let count = (groups * items) as usize;
    assert_eq!(kernel.map(shape, &vec![5; count], steps).unwrap(), vec![churn(5); count]);
}

#[test]
fn long_work_is_compiled_in_the_background() {
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(Engine::Auto, &folder);
    let kernel = Kernel::new(&executor, &kernels("gfx90a"), "churn");
    for _ in 0..2000 {
        assert_churns(&kernel, [64, 64], 2000);
        if !driver.cache().entries().is_empty() {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    assert_churns(&kernel, [64, 64], 2000);
    assert_eq!(driver.cache().entries()[0].label, "churn (gfx90a, block 64x1x1)");
    assert_eq!(compilations_here(), 0);
}

#[test]
fn a_second_engine_uses_the_cache() {
    let folder = tempdir().unwrap();
    for _ in 0..2 {
        assert_churns(
            &Kernel::new(&executor(Engine::Compile, &folder).0, &kernels("gfx90a"), "churn"),
            [2, 64],
            9,
        );
        assert_eq!(compilations_here(), 1);
    }
}

#[test]
fn precompiled_code_serves_any_shape() {
    let folder = tempdir().unwrap();
    let object = kernels("gfx1100");
    let (executor, driver) = executor(Engine::Compile, &folder);
    let translation = driver.translation(&object, object.kernel_index("churn").unwrap());
    translation.compile(&Cpu::generic(StripWidth::Cheapest)).unwrap();
    let kernel = Kernel::new(&executor, &object, "churn");
    [1, 33, 200].into_iter().for_each(|items| assert_churns(&kernel, [1, items], 3));
    assert_eq!(compilations_here(), 1);
}

#[test]
fn many_shapes_come_to_share_generic_code() {
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(Engine::Compile, &folder);
    let kernel = Kernel::new(&executor, &kernels("gfx90a"), "churn");
    (1..40).for_each(|items| assert_churns(&kernel, [1, items], 3));
    assert_eq!(driver.cache().entries().len(), 7);
}

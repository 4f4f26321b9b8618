//! When kernels are compiled, and when they are not.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use coxa_compile::cpu::{Cpu, StripWidth};
use coxa_compile::{Activity, Cache, Driver, Hooks, Span};
use coxa_cpu::executor::{Config, Executor};
use coxa_host::settings::Engine;
use coxa_object::CodeObject;
use coxa_testkit::{TempDir, assembly_kernel, tempdir};

use crate::harness::{Form, Kernel, TARGETS, compile, kernels, plain, shared};

/// The thread that did each piece of work.
static SPANS: Mutex<Vec<(ThreadId, Activity)>> = Mutex::new(Vec::new());

fn executor(engine: Engine, folder: &TempDir) -> (Executor, Arc<Driver>) {
    let cache = Cache::at(Some(folder.path().into()));
    let note = |span: &Span<'_>| SPANS.lock().unwrap().push((thread::current().id(), span.activity));
    let driver = Driver::new(cache, Hooks { on_span: Some(note), ..Hooks::default() });
    (Executor::new(Config { engine, ..Config::default() }, driver.clone()), driver)
}

fn spans_here(activity: Activity) -> usize {
    SPANS.lock().unwrap().iter().filter(|&&span| span == (thread::current().id(), activity)).count()
}

fn compilations_here() -> usize {
    spans_here(Activity::Compile)
}

fn is_cached(driver: &Driver, label: &str) -> bool {
    driver.cache().entries().iter().any(|entry| entry.label.contains(label))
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
fn code_for_repeated_arguments_runs_no_other_launch() {
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(Engine::Compile, &folder);
    let kernel = Kernel::new(&executor, &kernels("gfx90a"), "churn");
    let has_own_code = (0..5000).any(|_| {
        assert_churns(&kernel, [512, 64], 2000);
        is_cached(&driver, "known arguments")
    });
    assert!(has_own_code);
    for (shape, steps) in [([512, 64], 2000), ([512, 64], 7), ([513, 64], 2000), ([1, 64], 2000)] {
        assert_churns(&kernel, shape, steps);
    }
}

#[test]
fn an_index_that_fusion_makes_constant_keeps_its_scale_and_sign() {
    let source = r#"extern "C" __attribute__((global)) void spread(unsigned* words, unsigned step) {
        unsigned item = __builtin_amdgcn_workitem_id_x();
        words[item * step % 67] = item + 1;
        __builtin_amdgcn_s_barrier();
        (words + 200)[-int(item * step % 67) - 1] = item + 1;
    }"#;
    let mut expected = vec![0; 200];
    for item in 0..64 {
        let place = item as usize * 5 % 67;
        (expected[place], expected[199 - place]) = (item + 1, item + 1);
    }
    let executor = crate::harness::executor(Engine::Compile, 1);
    for target in TARGETS {
        Kernel::in_forms(
            &executor,
            &compile(source, target, "-O2"),
            "spread",
            &[Form::Bespoke],
            |kernel, _| {
                assert_eq!(kernel.map([1, 64], &[0; 200], 5).unwrap(), expected);
            },
        );
    }
}

#[test]
fn long_work_is_compiled_in_the_background() {
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(Engine::Auto, &folder);
    let kernel = Kernel::new(&executor, &kernels("gfx90a"), "churn");
    for _ in 0..2000 {
        assert_churns(&kernel, [64, 64], 2000);
        if is_cached(&driver, "block 64x1x1") {
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    assert_churns(&kernel, [64, 64], 2000);
    assert!(is_cached(&driver, "churn (gfx90a, block 64x1x1)"));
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

#[test]
fn short_work_is_not_optimised_and_a_second_engine_translates_none_of_it() {
    let folder = tempdir().unwrap();
    for _ in 0..2 {
        let (executor, driver) = executor(Engine::Auto, &folder);
        assert_churns(&Kernel::new(&executor, &kernels("gfx90a"), "churn"), [1, 64], 9);
        // The survey, and the blocks of one launch.
        assert_eq!((spans_here(Activity::Translate), compilations_here()), (2, 0));
        assert!(is_cached(&driver, "churn (gfx90a, first blocks)"));
    }
}

#[test]
fn time_spent_in_earlier_runs_counts_toward_compiling() {
    let folder = tempdir().unwrap();
    let object = kernels("gfx90a");
    let is_compiled = |_: &u32| {
        let (executor, driver) = executor(Engine::Auto, &folder);
        // Each run stops as soon as the cache knows of it, which is long before it could pay by itself.
        let kernel = Kernel::new(&executor, &object, "churn");
        let stored = |entry: std::fs::DirEntry| entry.metadata().and_then(|file| file.modified()).ok();
        let latest = || std::fs::read_dir(folder.path()).unwrap().flatten().filter_map(stored).max();
        assert_churns(&kernel, [1, 64], 1);
        let before = latest();
        (0..200).take_while(|_| latest() == before).for_each(|_| assert_churns(&kernel, [1, 64], 2000));
        is_cached(&driver, "block 64x1x1")
    };
    assert!((0..5000).any(|run| is_compiled(&run)));
}

/// Counts until the second word is set, and leaves the count in the first.
fn counter(before: &str, after: &str) -> Arc<CodeObject> {
    let code = format!(
        "s_load_dwordx2 s[8:9], s[0:1], 0\nv_mov_b32 v1, 0\nv_mov_b32 v2, 0\nv_mov_b32 v4, 0\n{before}
        again: v_add_u32 v2, 1, v2\nv_add_u32 v4, 3, v4\nglobal_load_dword v3, v1, s[8:9] offset:4 glc
        v_cmp_eq_u32 vcc, 0, v3\ns_cbranch_vccnz again
        global_store_dword v1, v2, s[8:9]\nglobal_store_dword v1, v4, s[8:9] offset:8\ns_endpgm\n{after}"
    );
    Arc::new(CodeObject::parse(assembly_kernel("gfx906", &code, &[])).unwrap())
}

fn assert_moves_to_a_region(engine: Engine, object: &Arc<CodeObject>) {
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(engine, &folder);
    let kernel = Kernel::new(&executor, object, "main");
    let words = shared(&[0; 3]);
    let has_region = thread::scope(|scope| {
        scope.spawn(|| kernel.run([64, 1, 1], [64, 1, 1], &words, 0).unwrap());
        let wait = |_| thread::sleep(Duration::from_millis(10));
        let has_region = (0..6000).map(wait).any(|()| is_cached(&driver, "hot blocks"));
        wait(0);
        words[1].store(1, Relaxed);
        has_region
    });
    let words = plain(words);
    assert!(has_region && words[0] > 0 && words[2] == words[0].wrapping_mul(3), "{has_region}, {words:?}");
}

#[test]
fn a_running_workgroup_moves_to_compiled_code() {
    assert_moves_to_a_region(Engine::Auto, &counter("", ""));
}

#[test]
fn a_region_gives_all_lanes_one_value_of_a_word_that_is_changing() {
    let code = "s_load_dwordx2 s[8:9], s[0:1], 0\nv_mov_b32 v1, 0\nv_mov_b32 v2, 1
        again: global_load_dword v3, v1, s[8:9] glc\nv_readfirstlane_b32 s4, v3\nv_cmp_ne_u32 vcc, s4, v3
        s_cbranch_vccz agreed\nglobal_store_dword v1, v2, s[8:9] offset:4
        agreed: s_cmp_eq_u32 s4, -1\ns_cbranch_scc0 again\ns_endpgm";
    let object = Arc::new(CodeObject::parse(assembly_kernel("gfx906", code, &[])).unwrap());
    let folder = tempdir().unwrap();
    let (executor, driver) = executor(Engine::Auto, &folder);
    let kernel = Kernel::new(&executor, &object, "main");
    let words = shared(&[0; 2]);
    thread::scope(|scope| {
        scope.spawn(|| kernel.run([64, 1, 1], [64, 1, 1], &words, 0).unwrap());
        let wait = |_| thread::sleep(Duration::from_millis(10));
        (0..6000).map(wait).any(|()| is_cached(&driver, "hot blocks"));
        (0..10_000_000).chain([u32::MAX]).for_each(|value| words[0].store(value, Relaxed));
    });
    assert_eq!(plain(words)[1], 0);
}

#[test]
fn a_kernel_too_large_for_one_function_runs_and_has_its_hot_blocks_compiled() {
    let call = "s_cmp_eq_u32 s9, -1\ns_cbranch_scc0 again\ns_call_b64 s[30:31], huge";
    let object = counter(call, "huge: .fill 0x100001, 4, 0xbf800000\ns_setpc_b64 s[30:31]");
    assert_moves_to_a_region(Engine::Compile, &object);
}

#[test]
fn threads_that_want_the_same_code_compile_it_once() {
    let folder = tempdir().unwrap();
    let object = kernels("gfx90a");
    let compile = || {
        assert_churns(&Kernel::new(&executor(Engine::Compile, &folder).0, &object, "churn"), [2, 64], 9);
        compilations_here()
    };
    let counts =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(compile)).map(|thread| thread.join().unwrap()));
    assert_eq!(counts.iter().sum::<usize>(), 1, "{counts:?}");
}

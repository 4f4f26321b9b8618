//! Launches kernels. The arguments of most are a pointer to words and one number.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use coxa_compile::Driver;
use coxa_compile::cpu::StripWidth;
use coxa_cpu::executor::{Config, Executor, Failure, LaunchRequest, Tier, TieredKernel};
use coxa_host::settings::Engine;
use coxa_ir::{PRIVATE_APERTURE, SHARED_APERTURE};
use coxa_object::{Argument, ArgumentKind, CodeObject, Hidden};
use coxa_runtime::Shape;
use coxa_testkit::{Build, PRELUDE};

/// One of each wave size.
pub const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];

pub fn compile(source: &str, target: &str, optimization: &str) -> Arc<CodeObject> {
    let build = Build::source([PRELUDE, source].concat()).target(target).flag(optimization).flag("-nogpuinc");
    Arc::new(CodeObject::parse(build.code_object()).unwrap())
}

pub fn executor(engine: Engine, threads: usize) -> Executor {
    Executor::new(Config { engine, threads: Some(threads), ..Config::default() }, Driver::uncached())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Baseline,
    /// The blocks that ran in the baseline form, which must come first.
    Region,
    Optimized,
    Compiled,
    /// Compiled with one lane in each strip, if the kernel allows that.
    Scalar,
    /// Compiled for the arguments of each launch.
    Bespoke,
}

pub const FORMS: &[Form] =
    &[Form::Baseline, Form::Region, Form::Optimized, Form::Compiled, Form::Scalar, Form::Bespoke];

pub struct Kernel<'e> {
    executor: &'e Executor,
    program: Arc<TieredKernel>,
    image: Vec<u8>,
    /// The dwords of hidden arguments from which gfx803 code learns the apertures, with their places.
    apertures: Vec<(usize, u32)>,
    pub cancel: AtomicBool,
}

impl<'e> Kernel<'e> {
    pub fn new(executor: &'e Executor, object: &Arc<CodeObject>, name: &str) -> Self {
        let index = object.kernel_index(name).unwrap();
        Self::of(executor, object, index, executor.prepare(object, index))
    }

    pub fn reference(executor: &'e Executor, object: &Arc<CodeObject>, name: &str) -> Self {
        Self::in_tier(executor, object, name, Tier::Lifted)
    }

    pub fn in_tier(executor: &'e Executor, object: &Arc<CodeObject>, name: &str, tier: Tier) -> Self {
        let index = object.kernel_index(name).unwrap();
        Self::of(executor, object, index, executor.prepare_in_tier(object, index, tier).unwrap())
    }

    /// Calls `test` with the kernel in each of these forms. The executor's engine is [`Engine::Compile`].
    pub fn in_forms(
        executor: &'e Executor,
        object: &Arc<CodeObject>,
        name: &str,
        forms: &[Form],
        mut test: impl FnMut(&Kernel<'_>, Form),
    ) {
        let baseline = LazyCell::new(|| Self::in_tier(executor, object, name, Tier::Baseline));
        for &form in forms {
            match form {
                Form::Baseline => test(&baseline, form),
                Form::Region => {
                    baseline.program.compile_blocks().unwrap();
                    test(&baseline, form);
                }
                Form::Optimized => test(&Self::in_tier(executor, object, name, Tier::Optimized), form),
                Form::Compiled => test(&Self::new(executor, object, name), form),
                Form::Scalar | Form::Bespoke => {
                    let is_always_bespoke = form == Form::Bespoke;
                    let config = Config {
                        is_always_bespoke,
                        strip_width: if is_always_bespoke {
                            StripWidth::Cheapest
                        } else {
                            StripWidth::Lanes(1)
                        },
                        engine: Engine::Compile,
                        threads: Some(executor.threads()),
                        ..Config::default()
                    };
                    let own = Executor::new(config, Driver::uncached());
                    test(&Kernel::new(&own, object, name), form);
                }
            }
        }
    }

    fn of(executor: &'e Executor, object: &CodeObject, index: usize, program: Arc<TieredKernel>) -> Self {
        let mut image = vec![0; object.image_size()];
        let base = image.as_ptr() as u64;
        object.write_image(&mut image, base);
        let aperture = |argument: &Argument| match argument.kind {
            ArgumentKind::Hidden(Hidden::SharedBase) => Some((argument.offset as usize, SHARED_APERTURE)),
            ArgumentKind::Hidden(Hidden::PrivateBase) => Some((argument.offset as usize, PRIVATE_APERTURE)),
            _ => None,
        };
        let apertures = object.kernels()[index].arguments.iter().filter_map(aperture).collect();
        Self { executor, program, image, apertures, cancel: false.into() }
    }

    /// `grid` is in work-items.
    pub fn run(
        &self,
        grid: [u32; 3],
        block: [u32; 3],
        words: &[AtomicU32],
        number: u32,
    ) -> Result<(), Failure> {
        self.launch(grid, block, &[words.as_ptr() as u64, number.into()])
    }

    pub fn launch(&self, grid: [u32; 3], block: [u32; 3], arguments: &[u64]) -> Result<(), Failure> {
        let mut kernarg = [0u128; 32];
        for (index, &argument) in arguments.iter().enumerate() {
            kernarg[index / 2] |= u128::from(argument) << (index % 2 * 64);
        }
        for &(offset, aperture) in &self.apertures {
            kernarg[offset / 16] |= u128::from(aperture) << (offset % 16 * 8);
        }
        self.cancel.store(false, Ordering::Relaxed);
        let launch = LaunchRequest {
            kernel: &self.program,
            image_base: self.image.as_ptr() as u64,
            kernarg: kernarg.as_ptr() as u64,
            shape: Shape::new(grid, block, 0),
            stack_bytes: 1024,
            cancel: &self.cancel,
            interrupt: &|| (),
            tool: None,
        };
        // SAFETY: the tests' kernels keep to their arguments, or fault.
        unsafe { self.executor.run(&launch) }
    }

    /// Runs `groups` workgroups of `items` each on `words`, and returns what they become.
    pub fn map(&self, [groups, items]: [u32; 2], words: &[u32], number: u32) -> Result<Vec<u32>, Failure> {
        let words = shared(words);
        self.run([groups * items, 1, 1], [items, 1, 1], &words, number).map(|()| plain(words))
    }
}

pub fn shared(words: &[u32]) -> Vec<AtomicU32> {
    words.iter().copied().map(AtomicU32::new).collect()
}

pub fn plain(words: Vec<AtomicU32>) -> Vec<u32> {
    words.into_iter().map(AtomicU32::into_inner).collect()
}

/// Calls `test` with a kernel of `kernels.hip`, for each target and each form.
pub fn each_form(name: &str, threads: usize, test: impl Fn(&Kernel<'_>)) {
    for target in TARGETS {
        Kernel::in_forms(
            &executor(Engine::Compile, threads),
            &kernels(target),
            name,
            FORMS,
            |kernel, form| {
                println!("{name} for {target}, {form:?}");
                test(kernel);
            },
        );
    }
}

pub fn kernels(target: &str) -> Arc<CodeObject> {
    compile(include_str!("kernels.hip"), target, "-O2")
}

//! Chooses between the interpreter and compiled code, and decides when to compile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use coxa_compile::cpu::{Cpu, LONGEST_GRID, Specialization, StripWidth};
use coxa_compile::{Error, Result, Translation};
use coxa_host::settings::Engine;
use coxa_host::{fork, spawn};
use coxa_ir::Function;
use coxa_ir::analysis::Pointers;
use coxa_runtime::Shape;

use super::Config;
use super::code::KernelCode;
use super::semaphore::Semaphore;

/// After this many block shapes, a kernel's further shapes share generic code.
const MAX_SPECIALIZED_SHAPES: usize = 6;

/// Compiling starts when slower code has taken this fraction of the compile time. That is less than all of it
/// because later runs of the program gain too.
const PAYBACK_DIVISOR: u32 = 4;

/// The passes recurse over large kernels.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// What all the kernels of an executor share.
pub(super) struct Tiering {
    config: Config,
    backend: Cpu,
    /// Bounds the compilations in the background, since each takes a core and up to gigabytes.
    compilers: Semaphore,
    warned: Once,
}

impl Tiering {
    pub fn new(mut config: Config, is_instrumented: bool, cores: usize) -> Self {
        // A probe reports all of a wave's lanes at once, so checked code cannot run in strips.
        if is_instrumented {
            config.strip_width = StripWidth::WholeWave;
        }
        // With at least two, one long compilation does not hold up every other.
        let compilers = Semaphore::new(cores.max(2) as u32);
        Self { backend: Cpu::generic(config.strip_width), config, compilers, warned: Once::new() }
    }
}

/// A kernel, with whatever code has been made for it.
pub struct TieredKernel {
    tiering: Arc<Tiering>,
    translation: Translation,
    engine: Engine,
    interpreted: OnceLock<Result<KernelCode>>,
    /// For each shape, the variant for any pointers and the one for pointers in separate allocations.
    specialized: [OnceLock<Box<[Variant; 2]>>; MAX_SPECIALIZED_SHAPES],
    generic: Variant,
    pointers: OnceLock<Pointers>,
    warned: Once,
}

/// The code for one kind of launch, and how such launches have gone.
#[derive(Default)]
pub(super) struct Variant {
    specialization: Option<Specialization>,
    cached: OnceLock<Option<KernelCode>>,
    compiled: OnceLock<Result<KernelCode>>,
    /// The [`fork::generation`] in which a background compilation started.
    compiling_in: AtomicU32,
    /// The time spent in slower code, summed over threads and launches.
    slow_nanoseconds: AtomicU64,
    /// What a workgroup took lately, or zero before the first.
    pub workgroup_nanoseconds: AtomicU64,
}

impl Variant {
    /// Whether no better code will come.
    pub fn is_final(&self) -> bool {
        self.compiled.get().is_some() || self.cached.get().is_some_and(Option::is_some)
    }
}

impl TieredKernel {
    pub(super) fn new(tiering: &Arc<Tiering>, translation: Translation) -> Self {
        Self {
            tiering: tiering.clone(),
            translation,
            engine: tiering.config.engine,
            interpreted: OnceLock::new(),
            specialized: Default::default(),
            generic: Variant::default(),
            pointers: OnceLock::new(),
            warned: Once::new(),
        }
    }

    pub(super) fn reference(tiering: &Arc<Tiering>, translation: Translation) -> Result<Self> {
        let code = KernelCode::interpreted(&translation.for_interpreter(false)?)?;
        Ok(Self {
            engine: Engine::Interpret,
            interpreted: Ok(code).into(),
            ..Self::new(tiering, translation)
        })
    }

    /// Makes sure that there is code for a launch, so that a failure is the launch call's. Under
    /// [`Engine::Compile`] it waits for the compiler.
    pub fn prepare_launch(&self, shape: &Shape, image_base: u64, arguments: &[u8]) -> Result<()> {
        self.code(self.variant(shape, image_base, arguments)).map(drop)
    }

    pub(super) fn argument_bytes(&self) -> usize {
        self.translation.kernel().kernarg_bytes as usize
    }

    pub(super) fn variant(&self, shape: &Shape, image_base: u64, arguments: &[u8]) -> &Variant {
        let Some([any_pointers, disjoint_pointers]) = self.variants_for(shape) else { return &self.generic };
        let config = &self.tiering.config;
        if self.engine == Engine::Interpret || config.strip_width == StripWidth::WholeWave {
            return any_pointers;
        }
        // Any compiled code lists the pointers, which spares a warm start the lifting.
        let pointers = self.pointers.get_or_init(|| {
            let variants = [disjoint_pointers, any_pointers, &self.generic];
            match variants.into_iter().find_map(|variant| self.compiled_code(variant)) {
                Some(code) => code.metadata.pointers.clone(),
                None => self.translation.pointers().unwrap_or_default(),
            }
        });
        let image = image_base..=image_base + self.translation.object().image_size() as u64;
        if pointers.are_disjoint(arguments, image, config.allocation_of) {
            disjoint_pointers
        } else {
            any_pointers
        }
    }

    /// `None` if this shape needs generic code, or if there are too many shapes.
    fn variants_for(&self, shape: &Shape) -> Option<&[Variant; 2]> {
        let is_usual = |(items, block): (u32, u32)| items.is_multiple_of(block) && items <= LONGEST_GRID;
        if !shape.grid.into_iter().zip(shape.block).all(is_usual) {
            return None;
        }
        let wanted = [false, true].map(|has_disjoint_pointers| {
            let has_dynamic_lds = shape.dynamic_lds_bytes > 0;
            Some(Specialization { block: shape.block, has_dynamic_lds, has_disjoint_pointers })
        });
        let new = || Box::new(wanted.map(|specialization| Variant { specialization, ..Variant::default() }));
        let mut pairs = self.specialized.iter().map(|slot| &**slot.get_or_init(new));
        pairs.find(|pair| pair[0].specialization == wanted[0])
    }

    /// The best code that there is now.
    pub(super) fn code<'k>(&'k self, variant: &'k Variant) -> Result<&'k KernelCode> {
        if self.engine != Engine::Interpret
            && let Some(code) = self.compiled_code(variant).or_else(|| self.compiled_code(&self.generic))
        {
            return Ok(code);
        }
        let code = match self.engine {
            Engine::Compile => variant.compiled.get_or_init(|| self.compile(variant.specialization)),
            Engine::Auto | Engine::Interpret => {
                self.interpreted.get_or_init(|| self.interpret(self.translation.for_interpreter(true)))
            }
        };
        code.as_ref().map_err(Clone::clone)
    }

    /// From the cache, which is asked once, or from a compilation that has ended.
    fn compiled_code<'k>(&self, variant: &'k Variant) -> Option<&'k KernelCode> {
        let cached = variant.cached.get_or_init(|| {
            KernelCode::load(
                self.translation.cached(&self.tiering.backend.specialized(variant.specialization))?,
            )
            .ok()
        });
        cached.as_ref().or_else(|| variant.compiled.get()?.as_ref().ok())
    }

    fn compile(&self, specialization: Option<Specialization>) -> Result<KernelCode> {
        KernelCode::load(self.translation.compile(&self.tiering.backend.specialized(specialization))?)
    }

    /// After a bug in a pass the kernel runs as it was lifted, unless that would leave out a checker's probes.
    fn interpret(&self, optimized: Result<Function>) -> Result<KernelCode> {
        let cause = match optimized.and_then(|function| KernelCode::interpreted(&function)) {
            Err(cause @ Error::Internal(_)) if !self.translation.is_instrumented() => cause,
            outcome => return outcome,
        };
        let code = KernelCode::interpreted(&self.translation.for_interpreter(false)?)?;
        self.warn_of_interpreting(&cause);
        Ok(code)
    }

    /// A bug is reported once for each kernel, and any other cause once in all.
    fn warn_of_interpreting(&self, cause: &Error) {
        let once = if matches!(cause, Error::Internal(_)) { &self.warned } else { &self.tiering.warned };
        let name = self.translation.name();
        let warn = self.tiering.config.warn;
        once.call_once(|| warn(&format!("kernel {name} stays interpreted, which is slower. It {cause}")));
    }

    /// Counts time `spent` running a variant, and starts to compile it if that and the time `expected` for the
    /// rest of the launch make it worth while. While a compilation is under way, returns how long it should take.
    pub(super) fn charge(
        self: &Arc<Self>,
        variant: &Variant,
        spent: Duration,
        expected: Duration,
    ) -> Option<Duration> {
        if self.engine == Engine::Interpret || variant.is_final() {
            return None;
        }
        let before =
            Duration::from_nanos(variant.slow_nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed));
        let cost = self.translation.estimated_compile_time();
        if before + spent + expected < cost / PAYBACK_DIVISOR {
            return None;
        }
        let is_under_way = variant.compiling_in.load(Relaxed) == fork::generation();
        (is_under_way || self.start_compiling(variant)).then_some(cost)
    }

    /// Says whether there was room for it. If not, a kernel that goes on running asks again.
    fn start_compiling(self: &Arc<Self>, variant: &Variant) -> bool {
        if !self.tiering.compilers.try_acquire() {
            return false;
        }
        let generation = fork::generation();
        if variant.compiling_in.swap(generation, Relaxed) == generation {
            self.tiering.compilers.release();
            return true;
        }
        let kernel = self.clone();
        let specialization = variant.specialization;
        let work = move || kernel.finish_compiling(specialization, kernel.compile(specialization));
        if let Err(error) = spawn("coxa-compiler", COMPILER_STACK_BYTES, work) {
            self.finish_compiling(
                specialization,
                Err(Error::Llvm(format!("no thread could be started: {error}"))),
            );
        }
        true
    }

    fn finish_compiling(&self, specialization: Option<Specialization>, code: Result<KernelCode>) {
        if let Err(cause) = &code
            && self.compiled_code(&self.generic).is_none()
        {
            self.warn_of_interpreting(cause);
        }
        let mut specialized = self.specialized.iter().filter_map(OnceLock::get).flat_map(|pair| pair.iter());
        let variant =
            specialized.find(|variant| variant.specialization == specialization).unwrap_or(&self.generic);
        _ = variant.compiled.set(code);
        self.tiering.compilers.release();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use coxa_compile::Driver;
    use coxa_object::CodeObject;

    use super::*;
    use crate::executor::Executor;

    #[test]
    fn after_a_bug_in_a_pass_the_lifted_kernel_is_interpreted() {
        static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let config = Config { warn: |line| WARNINGS.lock().unwrap().push(line.into()), ..Config::default() };
        let source = [coxa_testkit::PRELUDE, "KERNEL(one) { *words = 1; }"].concat();
        let bytes = coxa_testkit::Build::source(source).target("gfx90a").flag("-nogpuinc").code_object();
        let object = Arc::new(CodeObject::parse(bytes).unwrap());
        let kernel = Executor::new(config, Driver::uncached()).prepare(&object, 0);
        let bug = Error::Internal("a pass broke".into());

        assert!(kernel.interpret(Err(bug.clone())).is_ok());
        assert!(kernel.interpret(Err(Error::Llvm("no bug".into()))).is_err());
        kernel.warn_of_interpreting(&bug);
        let warnings = WARNINGS.lock().unwrap();
        let is_told =
            |line: &str| line.starts_with("kernel one stays interpreted") && line.contains("a pass broke");
        assert!(matches!(&warnings[..], [line] if is_told(line)), "{warnings:?}");
    }
}

//! The way from a kernel in a code object to code: lifting, the passes, the compiler and the cache.

use std::sync::{Arc, Mutex, Once, OnceLock, Weak};
use std::time::{Duration, Instant};

use coxa_codegen::cpu::{self, Host, Options};
use coxa_compile::{Cache, Compiler, Key};
use coxa_ir::analysis::Pointers;
use coxa_ir::{Function, passes};
use coxa_object::CodeObject;

use super::code::Code;
use super::failure::catch_panic;
use super::slots::Slots;
use super::{Failure, FailureKind, Settings, Shape};
use coxa_host::StandardFloats;

/// A point on the way from machine code to the CPU's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Lifted,
    Optimized,
    /// For any launch shape.
    Llvm,
}

/// What code may assume of its launch, besides that every workgroup is whole and the grid is within
/// [`cpu::LONGEST_GRID`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assumptions {
    pub block: [u32; 3],
    pub dynamic_lds: bool,
    pub has_pointers_apart: bool,
}

/// What all the kernels of an engine share.
pub struct Translator {
    pub settings: Settings,
    cache: Cache,
    host: Host,
    /// A code object can hold thousands of kernels, so it is hashed once.
    digests: Mutex<Vec<(Weak<CodeObject>, Key)>>,
    warned: Once,
    pub background: Slots,
}

impl Translator {
    pub fn new(settings: Settings, cache: Cache, cores: usize) -> Self {
        let (digests, warned, background) = (Mutex::default(), Once::new(), Slots::new(cores));
        Self { settings, cache, host: Host::detect(), digests, warned, background }
    }

    fn digest(&self, object: &Arc<CodeObject>) -> Key {
        // Never waits: in a forked child, the holder may be gone.
        let Ok(mut digests) = self.digests.try_lock() else { return Key::of(object.bytes()) };
        digests.retain(|(known, _)| known.strong_count() > 0);
        let known =
            digests.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(object)).map(|&(_, key)| key);
        known.unwrap_or_else(|| {
            let key = Key::of(object.bytes());
            digests.push((Arc::downgrade(object), key));
            key
        })
    }
}

pub struct Source {
    pub translator: Arc<Translator>,
    object: Arc<CodeObject>,
    kernel: usize,
    optimized: OnceLock<Result<Function, Failure>>,
    warned: Once,
}

impl Source {
    pub fn new(
        translator: &Arc<Translator>,
        object: &Arc<CodeObject>,
        kernel: usize,
    ) -> Result<Self, Failure> {
        if kernel >= object.kernels().len() {
            return Err(FailureKind::Internal(format!("the code object has no kernel {kernel}")).into());
        }
        Ok(Self {
            translator: translator.clone(),
            object: object.clone(),
            kernel,
            optimized: OnceLock::new(),
            warned: Once::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.object.kernels()[self.kernel].name
    }

    pub fn argument_bytes(&self) -> usize {
        self.object.kernels()[self.kernel].kernarg_bytes as usize
    }

    pub fn runs_whole_waves(&self) -> bool {
        self.translator.settings.whole_waves || self.translator.settings.instrument.is_some()
    }

    /// What compiled code could take to be apart. Nothing, if the kernel cannot be optimised.
    pub fn pointers(&self) -> Pointers {
        translating(|| Ok(Pointers::of(self.optimized()?))).unwrap_or_default()
    }

    pub fn are_apart(&self, pointers: &Pointers, shape: &Shape<'_>) -> bool {
        let image = shape.image_base..=shape.image_base + self.object.image_size() as u64;
        pointers.are_apart(shape.arguments, image, self.translator.settings.allocation_of)
    }

    fn lift(&self) -> Result<Function, Failure> {
        let lift = if self.translator.settings.instrument.is_some() {
            coxa_lift::lift_with_landmarks
        } else {
            coxa_lift::lift
        };
        lift(&self.object, self.kernel)
            .map_err(|error| FailureKind::IllegalInstruction(error.to_string()).into())
    }

    fn optimized(&self) -> Result<&Function, Failure> {
        let optimize = || {
            let mut function = self.lift()?;
            passes::optimize(&mut function);
            self.translator.settings.instrument.inspect(|instrument| instrument(&mut function));
            Ok(function)
        };
        self.optimized.get_or_init(|| translating(optimize)).as_ref().map_err(Clone::clone)
    }

    /// After a bug in a pass it is the kernel as it was lifted, unless that would leave out a checker's probes.
    pub fn best_interpreted(&self) -> Result<Code, Failure> {
        match self.interpreted(true) {
            Err(bug @ Failure { kind: FailureKind::Internal(_), .. })
                if self.translator.settings.instrument.is_none() =>
            {
                self.interpreted(false).inspect(|_| self.warn_of_interpreting(&bug))
            }
            outcome => outcome,
        }
    }

    /// A bug is told once for each kernel, and any other cause once in all.
    pub fn warn_of_interpreting(&self, cause: &Failure) {
        let once = if matches!(cause.kind, FailureKind::Internal(_)) {
            &self.warned
        } else {
            &self.translator.warned
        };
        let line = || format!("kernel {} stays interpreted, which is slower. It {cause}", self.name());
        once.call_once(|| (self.translator.settings.warn)(&line()));
    }

    pub fn interpreted(&self, optimize: bool) -> Result<Code, Failure> {
        translating(|| {
            let mut function = if optimize { self.optimized()?.clone() } else { self.lift()? };
            passes::expand(&mut function, |_, _| false);
            if cfg!(debug_assertions) {
                coxa_ir::verify(&function).map_err(FailureKind::Internal)?;
            }
            Ok(Code::interpreted(&function))
        })
    }

    pub fn text(&self, stage: Stage) -> Result<String, Failure> {
        translating(|| match stage {
            Stage::Lifted => Ok(self.lift()?.to_string()),
            Stage::Optimized => Ok(self.optimized()?.to_string()),
            Stage::Llvm => Ok(cpu::emit(self.optimized()?, &self.options(None)).text),
        })
    }

    fn options(&self, assumptions: Option<Assumptions>) -> Options {
        Options {
            host: self.translator.host.clone(),
            block: assumptions.map(|assumptions| assumptions.block),
            dynamic_lds: assumptions.is_none_or(|assumptions| assumptions.dynamic_lds),
            has_pointers_apart: assumptions.is_some_and(|assumptions| assumptions.has_pointers_apart),
            strip_lanes: if self.runs_whole_waves() {
                Some(u32::MAX)
            } else {
                self.translator.settings.strip_lanes
            },
        }
    }

    /// The key and the label of a cache entry.
    fn entry(&self, options: &Options) -> (Key, String) {
        let is_instrumented = self.translator.settings.instrument.is_some();
        let key = Key::of((self.translator.digest(&self.object), self.kernel, options, is_instrumented));
        let block = options.block.map_or("any block".into(), |[x, y, z]| format!("block {x}x{y}x{z}"));
        let apart = if options.has_pointers_apart { ", separate allocations" } else { "" };
        (key, format!("{} ({}, {block}{apart})", self.name(), self.object.target()))
    }

    pub fn cached(&self, assumptions: Option<Assumptions>) -> Option<Code> {
        let (key, label) = self.entry(&self.options(assumptions));
        Code::load(&self.translator.cache.get(key, &label)?, &label).ok()
    }

    pub fn compile(&self, assumptions: Option<Assumptions>) -> Result<Code, Failure> {
        let (started, options) = (Instant::now(), self.options(assumptions));
        let (function, (key, label)) = (self.optimized()?, self.entry(&options));
        let failed = |error: coxa_compile::CompileError| FailureKind::Compile(error.to_string());
        let compiler = Compiler::find().map_err(failed)?;
        let text = translating(|| Ok(Code::self_describing(function, cpu::emit(function, &options))))?;
        let object = self.translator.cache.compile_object((key, &label), compiler, &text).map_err(failed)?;
        let code = Code::load(&object, &label)?;
        (self.translator.settings.compiled)(self.name(), started.elapsed());
        Ok(code)
    }

    /// A guess at the time that [`Self::compile`] takes.
    pub fn compile_time(&self) -> Duration {
        const START_UP: Duration = Duration::from_millis(40);
        const EACH_VALUE: Duration = Duration::from_micros(100);
        let lifted = self.optimized.get().and_then(|function| function.as_ref().ok());
        let guessed = self.object.kernels()[self.kernel].code_size as usize / 4;
        START_UP + EACH_VALUE * lifted.map_or(guessed, |function| function.insts.len()) as u32
    }
}

/// Runs passes, which fold constants with this thread's floats, and turns a panic into a failure.
pub fn translating<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    let _floats = StandardFloats::enter();
    catch_panic(work)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_bug_in_a_pass_the_lifted_kernel_is_interpreted() {
        static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let settings =
            Settings { warn: |line| WARNINGS.lock().unwrap().push(line.into()), ..Settings::default() };
        let source = [coxa_testkit::PRELUDE, "KERNEL(one) { *words = 1; }"].concat();
        let bytes = coxa_testkit::Build::source(source).target("gfx90a").flag("-nogpuinc").code_object();
        let translator = Arc::new(Translator::new(settings, Cache::at(None), 1));
        let source = Source::new(&translator, &Arc::new(CodeObject::parse(bytes).unwrap()), 0).unwrap();
        source.optimized.get_or_init(|| translating(|| panic!("a pass broke")));

        assert!(source.best_interpreted().is_ok());
        source.warn_of_interpreting(&source.compile(None).err().unwrap());
        let warnings = WARNINGS.lock().unwrap();
        let is_told =
            |line: &str| line.starts_with("kernel one stays interpreted") && line.contains("a pass broke");
        assert!(matches!(&warnings[..], [line] if is_told(line)), "{warnings:?}");
    }
}

//! The pipeline: lifting, the passes, a back end, LLVM and the cache.

use std::fmt::Write;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use coxa_host::{StandardFloats, catch_panic};
use coxa_ir::Function;
use coxa_ir::analysis::Pointers;
use coxa_ir::passes::{self, Observer};
use coxa_object::{CodeObject, Kernel};

use crate::backend::{Backend, LlvmModule};
use crate::key::KernelKey;
use crate::llvm::Llc;
use crate::{Cache, Entry, Error, Key, Result};

/// Where the rest of Coxa takes part in compiling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks {
    /// Adds a checker's probes to each optimised kernel.
    pub instrument: Option<fn(&mut Function)>,
    /// Called after each compilation, with the kernel's name and the time it took.
    pub on_compiled: Option<fn(&str, Duration)>,
}

/// What all the kernels of a process share.
pub struct Driver {
    cache: Cache,
    hooks: Hooks,
    /// A code object can hold thousands of kernels, so it is hashed once.
    digests: Mutex<Vec<(Weak<CodeObject>, Key)>>,
}

impl Driver {
    pub fn new(cache: Cache, hooks: Hooks) -> Arc<Self> {
        Arc::new(Self { cache, hooks, digests: Mutex::default() })
    }

    /// With no cache and no hooks.
    pub fn uncached() -> Arc<Self> {
        Self::new(Cache::at(None), Hooks::default())
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Whether kernels get a checker's probes.
    pub fn instruments(&self) -> bool {
        self.hooks.instrument.is_some()
    }

    /// Does no work yet.
    ///
    /// # Panics
    ///
    /// If `index` is not one of [`CodeObject::kernels`].
    pub fn translation(self: &Arc<Self>, object: &Arc<CodeObject>, index: usize) -> Translation {
        assert!(index < object.kernels().len(), "the code object has no kernel {index}");
        Translation { driver: self.clone(), object: object.clone(), index, optimized: OnceLock::new() }
    }

    fn digest(&self, object: &Arc<CodeObject>) -> Key {
        // This never waits, because in a forked child the lock's holder may be gone.
        let Ok(mut digests) = self.digests.try_lock() else { return Key::of(object.bytes()) };
        digests.retain(|(known, _)| known.strong_count() > 0);
        if let Some(&(_, digest)) = digests.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(object)) {
            return digest;
        }
        let digest = Key::of(object.bytes());
        digests.push((Arc::downgrade(object), digest));
        digest
    }
}

/// One kernel on its way to code. It keeps the optimised IR, from which all of the kernel's code is made.
pub struct Translation {
    driver: Arc<Driver>,
    object: Arc<CodeObject>,
    index: usize,
    optimized: OnceLock<Result<Function>>,
}

impl Translation {
    pub fn object(&self) -> &CodeObject {
        &self.object
    }

    /// In [`CodeObject::kernels`].
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn kernel(&self) -> &Kernel {
        &self.object.kernels()[self.index]
    }

    pub fn name(&self) -> &str {
        &self.kernel().name
    }

    pub fn is_instrumented(&self) -> bool {
        self.driver.instruments()
    }

    /// Lifts it again at each call, since only the optimised IR is worth its memory.
    pub fn lifted(&self) -> Result<Function> {
        self.lift(&mut |_, _| ())
    }

    fn lift(&self, observer: &mut Observer<'_>) -> Result<Function> {
        guarded(|| Ok(coxa_lift::lift_with(&self.object, self.index, self.is_instrumented(), observer)?))
    }

    pub fn optimized(&self) -> Result<&Function> {
        self.optimized
            .get_or_init(|| self.optimize(self.lifted()?, &mut |_, _| ()))
            .as_ref()
            .map_err(Clone::clone)
    }

    fn optimize(&self, mut function: Function, observer: &mut Observer<'_>) -> Result<Function> {
        guarded(|| {
            passes::optimize(&mut function, observer);
            if let Some(instrument) = self.driver.hooks.instrument {
                instrument(&mut function);
            }
            Ok(function)
        })
    }

    /// The pointer arguments for which code can be specialised, if a launch has them in separate allocations.
    pub fn pointers(&self) -> Result<Pointers> {
        guarded(|| Ok(Pointers::of(self.optimized()?)))
    }

    /// Expands the operations that the interpreter lacks, in the lifted or the optimised IR.
    pub fn for_interpreter(&self, is_optimized: bool) -> Result<Function> {
        let mut function = if is_optimized { self.optimized()?.clone() } else { self.lifted()? };
        guarded(|| {
            passes::expand(&mut function, |_, _| false, &mut |_, _| ());
            Ok(function)
        })
    }

    /// The code from the cache, if it is there. This lifts nothing.
    pub fn cached<B: Backend>(&self, backend: &B) -> Option<Entry<B::Metadata>> {
        let key = self.key(backend);
        let cache = &self.driver.cache;
        cache.get(key).or_else(|| self.link_and_store(backend, key, cache.adopt(key)?).ok())
    }

    /// Compiles it, whatever the cache has, and stores the code.
    pub fn compile<B: Backend>(&self, backend: &B) -> Result<Entry<B::Metadata>> {
        let started = Instant::now();
        let key = self.key(backend);
        let function = self.optimized()?;
        let llc = Llc::find()?;
        let (module, metadata) = guarded(|| backend.emit(self, function, &mut |_, _| ()))?;
        let label = format!("{} ({})", self.name(), backend.describe(&self.object));
        let mut entry = Entry { label, metadata, code: Vec::new() };
        entry.code = llc.compile(&module, self.driver.cache.start_pending(key, &entry))?;
        let entry = self.link_and_store(backend, key, entry)?;
        if let Some(on_compiled) = self.driver.hooks.on_compiled {
            on_compiled(self.name(), started.elapsed());
        }
        Ok(entry)
    }

    pub fn cached_or_compile<B: Backend>(&self, backend: &B) -> Result<Entry<B::Metadata>> {
        self.cached(backend).map_or_else(|| self.compile(backend), Ok)
    }

    /// A guess at the time that [`Self::compile`] takes.
    pub fn estimated_compile_time(&self) -> Duration {
        const START_UP: Duration = Duration::from_millis(40);
        const EACH_VALUE: Duration = Duration::from_micros(100);
        let values = match self.optimized.get() {
            Some(Ok(function)) => function.insts.len(),
            _ => self.kernel().code_size as usize / size_of::<u32>(),
        };
        START_UP + EACH_VALUE * values as u32
    }

    /// What `llc` would be given.
    pub fn llvm_ir(&self, backend: &impl Backend) -> Result<String> {
        let (LlvmModule { text, .. }, _) = guarded(|| backend.emit(self, self.optimized()?, &mut |_, _| ()))?;
        Ok(text)
    }

    /// The IR as it was lifted, and then after each pass on the way to this back end.
    pub fn ir_after_each_pass(&self, backend: &impl Backend) -> Result<String> {
        let mut text = String::new();
        let mut print = |pass: &str, function: &Function| _ = writeln!(text, "; after {pass}\n{function}");
        let lifted = self.lift(&mut print)?;
        let optimized = self.optimize(lifted, &mut print)?;
        guarded(|| backend.emit(self, &optimized, &mut print))?;
        Ok(text)
    }

    fn key<B: Backend>(&self, backend: &B) -> Key {
        Key::of(KernelKey {
            object: self.driver.digest(&self.object),
            kernel: self.index,
            is_instrumented: self.is_instrumented(),
            backend_name: B::NAME,
            backend,
        })
    }

    /// `entry` has `llc`'s output.
    fn link_and_store<B: Backend>(
        &self,
        backend: &B,
        key: Key,
        mut entry: Entry<B::Metadata>,
    ) -> Result<Entry<B::Metadata>> {
        entry.code = backend.link(self, entry.code)?;
        self.driver.cache.put(key, &entry);
        Ok(entry)
    }
}

/// Runs a step that folds constants, which needs the standard float mode, and turns its panic into an error.
pub(crate) fn guarded<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    let _floats = StandardFloats::enter();
    catch_panic(step).map_err(Error::Internal)?
}

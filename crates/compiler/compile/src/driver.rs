//! The pipeline: lifting, the passes, a back end, LLVM and the cache.

use std::fmt::Write;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use coxa_host::{StandardFloats, catch_panic};
use coxa_ir::analysis::Pointers;
use coxa_ir::passes::{self, Observer};
use coxa_ir::{Function, ProbePlan, strips};
use coxa_lift::{Additions, BlockKey, Fragments, Purpose, RegionBlock, Survey, Usage};
use coxa_object::{CodeObject, Kernel};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backend::{Backend, LlvmModule, Processor};
use crate::cache::{Pending, Unclaimed};
use crate::key::KernelKey;
use crate::llvm::Llc;
use crate::{Cache, Entry, Error, Instrumentation, Key, Result, Tool};

/// Where the rest of Coxa takes part in compiling.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hooks {
    pub instrumentation: Option<Instrumentation>,
    /// Called after each piece of work on a kernel, on the thread that did it.
    pub on_span: Option<fn(&Span<'_>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Coxa's own work, up to the optimised IR or the interpreter's code.
    Translate,
    /// A back end and LLVM.
    Compile,
}

/// Work that has just ended.
pub struct Span<'s> {
    pub activity: Activity,
    pub kernel: &'s str,
    pub details: &'s str,
    pub duration: Duration,
}

/// How often a process looks whether another has finished compiling the same code.
const CLAIM_POLL: Duration = Duration::from_millis(5);
/// How long it waits for that, since the other may have been stopped.
const CLAIM_PATIENCE: Duration = Duration::from_secs(10);
const CLAIM_PATIENCE_PER_BYTE: Duration = Duration::from_millis(1);
const MAX_CLAIM_PATIENCE: Duration = Duration::from_secs(300);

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

    /// Does no work yet.
    ///
    /// # Panics
    ///
    /// If `index` is not one of [`CodeObject::kernels`].
    pub fn translation(self: &Arc<Self>, object: &Arc<CodeObject>, index: usize) -> Translation {
        assert!(index < object.kernels().len(), "the code object has no kernel {index}");
        let planned = |how: Instrumentation| Some((how, (how.plan)(object, index)?));
        Translation {
            driver: self.clone(),
            object: object.clone(),
            index,
            instrumentation: self.hooks.instrumentation.and_then(planned),
            callee: None,
            optimized: Default::default(),
        }
    }

    fn digest(&self, object: &Arc<CodeObject>) -> Key {
        // This never waits, because in a forked child the lock's holder may be gone.
        let hash = || Key::of((object.bytes(), object.is_as_dispatched()));
        let Ok(mut digests) = self.digests.try_lock() else { return hash() };
        digests.retain(|(known, _)| known.strong_count() > 0);
        if let Some(&(_, digest)) = digests.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(object)) {
            return digest;
        }
        let digest = hash();
        digests.push((Arc::downgrade(object), digest));
        digest
    }
}

/// One kernel on its way to code. It keeps the optimised IR, from which all of the kernel's code is made.
pub struct Translation {
    driver: Arc<Driver>,
    object: Arc<CodeObject>,
    index: usize,
    instrumentation: Option<(Instrumentation, Arc<ProbePlan>)>,
    /// The object that its fragments come from, if that is not the kernel's.
    callee: Option<Arc<CodeObject>>,
    /// For each [`Processor`].
    optimized: [OnceLock<Result<Function>>; 3],
}

impl Translation {
    pub fn object(&self) -> &Arc<CodeObject> {
        &self.object
    }

    /// For the fragments of what the kernel calls in another object, which is for the same target.
    pub fn of_callee(&self, callee: &Arc<CodeObject>) -> Self {
        Self { callee: Some(callee.clone()), ..self.driver.translation(&self.object, self.index) }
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

    pub fn tool(&self) -> Option<Tool> {
        self.instrumentation.as_ref().map(|(how, _)| how.tool)
    }

    pub fn is_checked(&self) -> bool {
        matches!(self.tool(), Some(Tool::Checker(_)))
    }

    /// For the CPU. The checker has its own record of where threads are.
    fn additions(&self) -> Additions<'_> {
        let plan = self.instrumentation.as_ref().map(|(_, plan)| &**plan);
        Additions { leaves_trail: self.object.has_lines() && !self.is_checked(), plan }
    }

    /// Lifts it again at each call, since only the optimised IR is worth its memory.
    pub fn lifted(&self) -> Result<Function> {
        self.lift(Processor::Cpu, &mut |_, _| ())
    }

    fn lift(&self, processor: Processor, observer: &mut Observer<'_>) -> Result<Function> {
        let purpose = match (self.tool(), processor) {
            (Some(Tool::Checker(checks)), _) => Purpose::Checking { follows_waits: checks.waits },
            (_, Processor::GpuWithTensorCores) => Purpose::TensorCores,
            _ => Purpose::Running,
        };
        let additions = if processor == Processor::Cpu { self.additions() } else { Additions::default() };
        guarded(|| Ok(coxa_lift::lift_with(&self.object, self.index, purpose, additions, observer)?))
    }

    pub fn optimized(&self) -> Result<&Function> {
        self.optimized_for(Processor::Cpu)
    }

    pub(crate) fn optimized_for(&self, processor: Processor) -> Result<&Function> {
        let optimize = || self.optimize(self.lift(processor, &mut |_, _| ())?, &mut |_, _| ());
        let slot = &self.optimized[processor as usize];
        slot.get_or_init(|| self.timed(Activity::Translate, "optimised", optimize))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub fn survey(&self) -> Result<Survey> {
        let survey = || guarded(|| Ok(Survey::of(&self.object, self.index)?));
        let survey = self.timed(Activity::Translate, "surveyed", survey)?;
        Ok(if self.callee.is_some() { survey.for_callee() } else { survey })
    }

    /// Fails if the kernel is too large for the CPU, or is known to hold an instruction that cannot be lifted.
    pub fn check(&self) -> Result<()> {
        guarded(|| Ok(coxa_lift::check(&self.object, self.index)?))
    }

    /// A kernel that cannot be walked is taken not to.
    pub fn may_use_textures(&self) -> bool {
        guarded(|| Ok(Survey::may_use_textures(&self.object, self.index)?)).unwrap_or(false)
    }

    pub fn fragments(&self, usage: Usage) -> Result<Fragments<'_>> {
        let fragments = Fragments::new(&self.object, self.index, usage)?;
        Ok(match &self.callee {
            Some(callee) => {
                // The plan's sites are in the kernel's own object.
                let apertures = self.additions().plan.and_then(|plan| plan.apertures);
                fragments.in_object(callee, apertures)
            }
            None => fragments.with(self.additions()),
        })
    }

    /// One block, ready for the interpreter.
    pub fn block(&self, usage: Usage, key: BlockKey) -> Result<Function> {
        guarded(|| {
            let mut function = self.fragments(usage)?.block(key);
            passes::prepare_quickly(&mut function);
            Ok(function)
        })
    }

    pub(crate) fn region(&self, usage: Usage, blocks: &[RegionBlock]) -> Result<Function> {
        let optimize = || self.optimize(self.fragments(usage)?.region(blocks), &mut |_, _| ());
        self.timed(Activity::Translate, "hot blocks optimised", || guarded(optimize))
    }

    /// Tells the hooks of work on this kernel that has just ended.
    pub fn report(&self, activity: Activity, details: &str, duration: Duration) {
        if let Some(on_span) = self.driver.hooks.on_span {
            on_span(&Span { activity, kernel: self.name(), details, duration });
        }
    }

    fn timed<T>(&self, activity: Activity, details: &str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let outcome = work();
        self.report(activity, details, started.elapsed());
        outcome
    }

    fn optimize(&self, mut function: Function, observer: &mut Observer<'_>) -> Result<Function> {
        guarded(|| {
            match self.is_checked() {
                true => passes::optimize_keeping_scratch(&mut function, observer),
                false => passes::optimize(&mut function, observer),
            }
            if let Some((how, _)) = &self.instrumentation {
                (how.rewrite)(&mut function);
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
            strips::pace_waves(&mut function, self.kernel().max_workgroup_size);
            Ok(function)
        })
    }

    /// What [`Self::store`] left in the cache under this name.
    pub fn stored<Metadata: DeserializeOwned>(&self, name: &'static str) -> Option<Entry<Metadata>> {
        self.driver.cache.get(self.key_for(name, &()))
    }

    /// Caches something that is made without LLVM. The name also describes it in `coxa cache list`.
    pub fn store(&self, name: &'static str, metadata: impl Serialize, code: Vec<u8>) {
        let label = format!("{} ({}, {name})", self.name(), self.object.target());
        self.driver.cache.put(self.key_for(name, &()), &Entry { label, metadata, code });
    }

    pub fn forget(&self, name: &'static str) {
        self.driver.cache.remove(self.key_for(name, &()));
    }

    /// The code from the cache, if it is there. This lifts nothing.
    pub fn cached<B: Backend>(&self, backend: &B) -> Option<Entry<B::Metadata>> {
        let key = self.key(backend);
        let cache = &self.driver.cache;
        cache.get(key).or_else(|| {
            let (entry, _claim) = cache.adopt(key)?;
            self.link_and_store(backend, key, entry).ok()
        })
    }

    /// Makes this the code that the cache has for a back end.
    pub fn replace<B: Backend>(&self, backend: &B, entry: &Entry<B::Metadata>) {
        self.driver.cache.put(self.key(backend), entry);
    }

    pub fn discard(&self, backend: &impl Backend) {
        self.driver.cache.remove(self.key(backend));
    }

    /// Compiles it, whatever the cache has, and stores the code.
    pub fn compile<B: Backend>(&self, backend: &B) -> Result<Entry<B::Metadata>> {
        self.compile_into(backend, self.driver.cache.claim(self.key(backend)).ok(), &|_| true)
    }

    /// While another thread or process is compiling the same code, this waits for its result.
    pub fn cached_or_compile<B: Backend>(&self, backend: &B) -> Result<Entry<B::Metadata>> {
        self.cached_or_compile_if(backend, &|_| true)
    }

    /// As [`Self::cached_or_compile`], but it gives [`Error::Declined`] unless `affords` accepts the time that LLVM is
    /// likely to take.
    pub fn cached_or_compile_if<B: Backend>(
        &self,
        backend: &B,
        affords: &dyn Fn(Duration) -> bool,
    ) -> Result<Entry<B::Metadata>> {
        let started = Instant::now();
        let size = self.kernel().code_size.min(1 << 20) as u32;
        let patience = (CLAIM_PATIENCE + CLAIM_PATIENCE_PER_BYTE * size).min(MAX_CLAIM_PATIENCE);
        let pending = loop {
            if let Some(entry) = self.cached(backend) {
                return Ok(entry);
            }
            match self.driver.cache.claim(self.key(backend)) {
                Err(Unclaimed::Busy) if started.elapsed() < patience => thread::sleep(CLAIM_POLL),
                claim => break claim.ok(),
            }
        };
        // The last owner may have finished between the two looks.
        self.cached(backend).map_or_else(|| self.compile_into(backend, pending, affords), Ok)
    }

    /// It holds `pending` until the code is stored.
    fn compile_into<B: Backend>(
        &self,
        backend: &B,
        pending: Option<Pending>,
        affords: &dyn Fn(Duration) -> bool,
    ) -> Result<Entry<B::Metadata>> {
        let key = self.key(backend);
        let function = backend.source(self)?;
        let llc = Llc::find()?;
        let details = backend.describe(&self.object);
        self.timed(Activity::Compile, &details, || {
            let (module, metadata) = guarded(|| backend.emit(self, &function, &mut |_, _| ()))?;
            if !affords(Llc::likely_time(&module)) {
                return Err(Error::Declined);
            }
            let mut entry =
                Entry { label: format!("{} ({details})", self.name()), metadata, code: Vec::new() };
            entry.code =
                llc.compile(&module, pending.as_ref().filter(|pending| pending.start(key, &entry).is_ok()))?;
            self.link_and_store(backend, key, entry)
        })
    }

    /// What `llc` would be given.
    pub fn llvm_ir(&self, backend: &impl Backend) -> Result<String> {
        let (LlvmModule { text, .. }, _) =
            guarded(|| backend.emit(self, &*backend.source(self)?, &mut |_, _| ()))?;
        Ok(text)
    }

    /// The IR as it was lifted, and then after each pass on the way to this back end.
    pub fn ir_after_each_pass(&self, backend: &impl Backend) -> Result<String> {
        let mut text = String::new();
        let mut print = |pass: &str, function: &Function| _ = writeln!(text, "; after {pass}\n{function}");
        let lifted = self.lift(backend.processor(), &mut print)?;
        let optimized = self.optimize(lifted, &mut print)?;
        guarded(|| backend.emit(self, &optimized, &mut print))?;
        Ok(text)
    }

    fn key<B: Backend>(&self, backend: &B) -> Key {
        self.key_for(B::NAME, backend)
    }

    fn key_for(&self, backend_name: &'static str, backend: &impl Hash) -> Key {
        Key::of(KernelKey {
            object: self.driver.digest(&self.object),
            kernel: self.index,
            callee: self.callee.as_ref().map(|callee| self.driver.digest(callee)),
            tool: self.tool(),
            backend_name,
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

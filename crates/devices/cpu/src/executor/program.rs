//! Chooses between the interpreter and compiled code, and decides when to compile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use coxa_codegen::cpu::LONGEST_GRID;
use coxa_ir::analysis::Pointers;

use super::code::Code;
use super::source::{Assumptions, Source};
use super::{Failure, FailureKind, Mode, Shape, pool};

/// After this many block shapes, a kernel's further shapes share generic code.
const SPECIALISED_SHAPES: usize = 6;

/// Compiling starts when slower code has taken this fraction of what it will. That is less than all of it
/// because later runs of the program gain too.
const PAYBACK_DIVISOR: u32 = 4;

/// A kernel, with whatever has been translated from it.
pub struct Program {
    source: Source,
    mode: Mode,
    interpreted: OnceLock<Result<Code, Failure>>,
    /// For each shape, the variant for any pointers and the one for pointers that are apart.
    specialised: [OnceLock<Box<[Variant; 2]>>; SPECIALISED_SHAPES],
    generic: Variant,
    pointers: OnceLock<Pointers>,
}

/// The code for one kind of launch, and how such launches have gone.
#[derive(Default)]
pub(crate) struct Variant {
    assumptions: Option<Assumptions>,
    cached: OnceLock<Option<Code>>,
    compiled: OnceLock<Result<Code, Failure>>,
    /// The [`pool::generation`] in which a background compilation started.
    compiling_in: AtomicU32,
    /// Summed over threads and launches.
    slow_nanoseconds: AtomicU64,
    /// What a workgroup took lately, or zero before the first.
    pub workgroup_nanoseconds: AtomicU64,
}

impl Variant {
    fn ready(&self, source: &Source) -> Option<&Code> {
        let cached = self.cached.get_or_init(|| source.cached(self.assumptions)).as_ref();
        cached.or_else(|| self.compiled.get()?.as_ref().ok())
    }

    /// Whether no better code will come.
    pub fn is_settled(&self) -> bool {
        self.compiled.get().is_some() || self.cached.get().is_some_and(Option::is_some)
    }
}

impl Program {
    pub(crate) fn new(source: Source) -> Self {
        let mode = source.translator.settings.mode;
        Self {
            source,
            mode,
            interpreted: OnceLock::new(),
            specialised: Default::default(),
            generic: Variant::default(),
            pointers: OnceLock::new(),
        }
    }

    pub(crate) fn reference(source: Source) -> Result<Self, Failure> {
        let interpreted = Ok(source.interpreted(false)?).into();
        Ok(Self { mode: Mode::Interpret, interpreted, ..Self::new(source) })
    }

    pub(crate) fn argument_bytes(&self) -> usize {
        self.source.argument_bytes()
    }

    pub(crate) fn variant(&self, shape: &Shape<'_>) -> &Variant {
        let is_usual = |(items, block): (u32, u32)| items.is_multiple_of(block) && items <= LONGEST_GRID;
        if !shape.grid.into_iter().zip(shape.block).all(is_usual) {
            return &self.generic;
        }
        let (block, dynamic_lds) = (shape.block, shape.dynamic_lds_bytes > 0);
        let kinds = [false, true]
            .map(|has_pointers_apart| Some(Assumptions { block, dynamic_lds, has_pointers_apart }));
        let new = || Box::new(kinds.map(|assumptions| Variant { assumptions, ..Variant::default() }));
        let mut pairs = self.specialised.iter().map(|slot| &**slot.get_or_init(new));
        let Some(pair) = pairs.find(|pair| pair[0].assumptions == kinds[0]) else { return &self.generic };
        if self.mode == Mode::Interpret || self.source.runs_whole_waves() {
            return &pair[0];
        }
        // Any compiled code can tell, which spares a warm start the lifting.
        let pointers = self.pointers.get_or_init(|| {
            let ready =
                pair.iter().rev().chain([&self.generic]).find_map(|variant| variant.ready(&self.source));
            ready.map_or_else(|| self.source.pointers(), |code| code.needs.pointers.clone())
        });
        &pair[usize::from(self.source.are_apart(pointers, shape))]
    }

    /// The best code that there is now.
    pub(crate) fn code<'p>(&'p self, variant: &'p Variant) -> Result<&'p Code, Failure> {
        if self.mode != Mode::Interpret
            && let Some(code) = variant.ready(&self.source).or_else(|| self.generic.ready(&self.source))
        {
            return Ok(code);
        }
        let code = match self.mode {
            Mode::Compile => variant.compiled.get_or_init(|| self.source.compile(variant.assumptions)),
            _ => self.interpreted.get_or_init(|| self.source.best_interpreted()),
        };
        code.as_ref().map_err(Clone::clone)
    }

    /// Counts time `spent` running a variant, and starts to compile it if that and the time `expected` for the
    /// rest of the launch make it worth while. Returns how long that should take, while it is under way.
    pub(crate) fn charge(
        self: &Arc<Self>,
        variant: &Variant,
        spent: Duration,
        expected: Duration,
    ) -> Option<Duration> {
        if self.mode == Mode::Interpret || variant.is_settled() {
            return None;
        }
        let before =
            Duration::from_nanos(variant.slow_nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed));
        let cost = self.source.compile_time();
        if before + spent + expected < cost / PAYBACK_DIVISOR {
            return None;
        }
        let is_under_way = variant.compiling_in.load(Relaxed) == pool::generation();
        (is_under_way || self.start_compiling(variant)).then_some(cost)
    }

    /// Says whether there was room for it. If not, a kernel that goes on running asks again.
    fn start_compiling(self: &Arc<Self>, variant: &Variant) -> bool {
        let (slots, generation) = (&self.source.translator.background, pool::generation());
        if !slots.take() {
            return false;
        }
        if variant.compiling_in.swap(generation, Relaxed) == generation {
            slots.give_back();
            return true;
        }
        let (program, assumptions) = (self.clone(), variant.assumptions);
        if let Err(error) = pool::spawn("coxa-compiler", 64 << 20, move || program.compile(assumptions)) {
            self.settle(
                variant,
                Err(FailureKind::Compile(format!("no thread could be started: {error}")).into()),
            );
        }
        true
    }

    fn compile(&self, assumptions: Option<Assumptions>) {
        let mut specialised = self.specialised.iter().filter_map(OnceLock::get).flat_map(|pair| pair.iter());
        let variant = specialised.find(|variant| variant.assumptions == assumptions).unwrap_or(&self.generic);
        self.settle(variant, self.source.compile(assumptions));
    }

    /// Ends a background compilation.
    fn settle(&self, variant: &Variant, code: Result<Code, Failure>) {
        if let Err(failure) = &code
            && self.generic.ready(&self.source).is_none()
        {
            self.source.warn_of_interpreting(failure);
        }
        _ = variant.compiled.set(code);
        self.source.translator.background.give_back();
    }
}

//! The baseline tier, in which a kernel starts. Its waves keep their registers in memory, and each block of machine
//! code is translated for the interpreter when a wave first gets there.
//!
//! Between any two blocks a wave's whole state is in its register file. So a running wave can move to a *region*: the
//! blocks that have run most, compiled together. That serves long workgroups, and kernels too large to compile whole.

mod blocks;
mod callees;
mod dispatch;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use coxa_compile::cpu::{Cpu, Metadata};
use coxa_compile::{Activity, BlockKey, Error, Result, Survey, Translation, Usage, vector_registers};
use coxa_host::catch_panic;
use coxa_host::sync::Lock;
use coxa_workgroup::{Layout, register_file};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::code::KernelCode;
use super::{FailureKind, Images};
use crate::interpreter::translate;
pub use blocks::HOT_RUNS;
use blocks::{Block, BlockTable, EncodedBlock, RegionPlan};
use callees::Callees;
pub use dispatch::Progress;

/// The name of its entry in the cache.
const STORED_AS: &str = "first blocks";
/// After this many stores, the entry is written again only once it has grown by an eighth.
const FREE_STORES: u32 = 16;
/// Each region replaces the last, and costs more.
const MAX_REGIONS: usize = 16;
/// A region takes the hottest blocks, up to this many of the interpreter's steps.
const MAX_REGION_STEPS: usize = 40_000;
const NO_TARGET: &str = "jumps to an address where no function starts";

pub struct Baseline {
    translation: Arc<Translation>,
    usage: Usage,
    /// As in [`Survey::joined_values`].
    pub joined_values: Option<usize>,
    pub calls_through_pointers: bool,
    callees: Callees,
    vector_registers: u16,
    blocks: BlockTable,
    record: Lock<Record>,
    /// Whether the record has changed since it was loaded or stored.
    has_news: AtomicBool,
    regions: [OnceLock<Region>; MAX_REGIONS],
    /// The steps of all hot blocks, and of those that were hot when the last region was chosen.
    hot_steps: AtomicUsize,
    chosen_steps: AtomicUsize,
    /// The time spent in this tier since then, summed over threads.
    nanoseconds: AtomicU64,
}

/// All that has been translated, as it is cached.
#[derive(Serialize, Deserialize)]
struct Record {
    survey: Survey,
    blocks: FxHashMap<BlockKey, EncodedBlock>,
    /// The last region that was chosen, which may never have been compiled, and the last that was.
    chosen: RegionPlan,
    compiled: RegionPlan,
    #[serde(skip)]
    unreported: (usize, Duration),
    #[serde(skip)]
    stores: u32,
    #[serde(skip)]
    stored_blocks: usize,
}

struct Region {
    code: KernelCode,
    /// The index of each block.
    entries: FxHashMap<BlockKey, u32>,
}

impl Baseline {
    /// With a back end, it also takes the last region from the cache.
    pub fn new(
        translation: &Arc<Translation>,
        images: &Arc<Images>,
        backend: Option<&Cpu>,
    ) -> Result<(Self, Metadata)> {
        let stored =
            translation.stored::<()>(STORED_AS).and_then(|entry| postcard::from_bytes(&entry.code).ok());
        let record = match stored {
            Some(record) => record,
            None => Record::new(translation.survey()?),
        };
        let Survey { usage, instructions, joined_values, calls_through_pointers, .. } = record.survey;
        let signature = translation.fragments(usage)?.signature().clone();
        let layout = Layout {
            lanes: signature.wave_lanes,
            frame_bytes: register_file::bytes(signature.wave_lanes),
            exchange_bytes: register_file::EXCHANGE_BYTES,
            ..Layout::default()
        };
        let plans = [record.chosen.clone(), record.compiled.clone()];
        let baseline = Self {
            translation: translation.clone(),
            usage,
            joined_values,
            calls_through_pointers,
            callees: Callees::new(images),
            vector_registers: vector_registers(translation.object().target(), translation.kernel()) as u16,
            blocks: BlockTable::new(instructions),
            record: Lock::new(record),
            has_news: AtomicBool::new(false),
            regions: Default::default(),
            hot_steps: AtomicUsize::new(0),
            chosen_steps: AtomicUsize::new(0),
            nanoseconds: AtomicU64::new(0),
        };
        let load = |plan: RegionPlan| {
            let backend = backend.filter(|_| !plan.blocks.is_empty())?;
            Some((KernelCode::load(translation.cached(&backend.region(usage, &plan.blocks))?).ok()?, plan))
        };
        if let Some((code, plan)) = plans.into_iter().find_map(load) {
            baseline.hot_steps.store(plan.steps, Relaxed);
            baseline.chosen_steps.store(plan.steps, Relaxed);
            baseline.install(code, plan);
        }
        Ok((baseline, Metadata::without_traps(&signature, layout)))
    }

    /// For a block that no wave of this process has run yet.
    fn load_or_translate(&self, key: BlockKey) -> Result<Block> {
        let stored = self.record.lock().blocks.get(&key).and_then(|encoded| Block::decode(key, encoded));
        let block = match stored {
            Some(block) => block,
            None => self.translate(key)?,
        };
        for (number, region) in self.regions.iter().map_while(OnceLock::get).enumerate() {
            region.entries.get(&key).inspect(|&&index| block.set_region(number, index));
        }
        Ok(block)
    }

    fn translate(&self, key: BlockKey) -> Result<Block> {
        let started = Instant::now();
        let function = self.translation.block(self.usage, key)?;
        let made = catch_panic(|| Block::new(key, translate(&function), function.traps));
        let (block, encoded) = made.map_err(Error::Internal)?;
        let mut record = self.record.lock();
        record.blocks.insert(key, encoded);
        record.unreported = (record.unreported.0 + 1, record.unreported.1 + started.elapsed());
        self.has_news.store(true, Release);
        Ok(block)
    }

    fn admits_jump(&self, target: u32) -> bool {
        let fragments = self.translation.fragments(self.usage);
        fragments.is_ok_and(|fragments| self.record.lock().survey.admits_jump(&fragments, target))
    }

    /// For the jump at `source`. `clause` follows its text.
    fn refuse_jump(&self, source: u32, clause: &str) -> FailureKind {
        match self.translation.fragments(self.usage) {
            Ok(fragments) => {
                FailureKind::IllegalInstruction(fragments.refuse_jump(source, clause).trap_message())
            }
            Err(error) => FailureKind::Translation(error),
        }
    }

    /// The most stack that any of its regions needs.
    pub fn stack_bytes(&self) -> usize {
        self.regions
            .iter()
            .map_while(OnceLock::get)
            .map(|region| region.code.stack_bytes())
            .max()
            .unwrap_or(0)
    }

    /// Reports and caches what a launch has translated.
    pub fn finish_launch(&self) {
        self.callees.iter().for_each(|callee| callee.baseline.finish_launch());
        if !self.has_news.load(Acquire) {
            return;
        }
        let mut record = self.record.lock();
        self.has_news.store(false, Relaxed);
        let (count, duration) = std::mem::take(&mut record.unreported);
        let is_worth_it = record.stores < FREE_STORES || record.blocks.len() > record.stored_blocks / 8 * 9;
        let encoded = is_worth_it.then(|| postcard::to_allocvec(&*record).ok()).flatten();
        if encoded.is_some() {
            (record.stores, record.stored_blocks) = (record.stores + 1, record.blocks.len());
        }
        drop(record);
        if count > 0 {
            let details =
                format!("{count} blocks, one by one during the launch; this is the sum of their times");
            self.translation.report(Activity::Translate, &details, duration);
        }
        if let Some(encoded) = encoded {
            self.translation.store(STORED_AS, (), encoded);
        }
    }

    /// Counts time that was spent in this tier. If a new region would have blocks that the last lacks, it returns the
    /// time since that one was chosen, and the steps of the new one.
    pub fn charge(&self, spent: Duration) -> Option<(Duration, usize)> {
        let before = Duration::from_nanos(self.nanoseconds.fetch_add(spent.as_nanos() as u64, Relaxed));
        let steps = self.hot_steps.load(Relaxed);
        let has_room = self.regions[MAX_REGIONS - 1].get().is_none();
        (has_room && steps > self.chosen_steps.load(Relaxed)).then(|| {
            let inherited = self.regions.iter().map_while(OnceLock::get).count() as u32;
            ((before + spent) / 2u32.pow(inherited), steps.min(MAX_REGION_STEPS))
        })
    }

    /// Compiles the blocks that have run at least `least_runs` times. Waves move to them as soon as that is done.
    pub fn compile_region(&self, backend: &Cpu, least_runs: u32) -> Result<()> {
        self.nanoseconds.store(0, Relaxed);
        self.chosen_steps.store(self.hot_steps.load(Relaxed), Relaxed);
        let plan = self.blocks.hottest(least_runs, MAX_REGION_STEPS);
        self.record.lock().chosen = plan.clone();
        self.has_news.store(true, Release);
        let entry = self.translation.cached_or_compile(&backend.region(self.usage, &plan.blocks))?;
        self.install(KernelCode::load(entry)?, plan);
        self.has_news.store(true, Release);
        Ok(())
    }

    fn install(&self, code: KernelCode, plan: RegionPlan) {
        let entries = plan.blocks.iter().map(|block| block.key).zip(0..).collect();
        self.record.lock().compiled = plan;
        let Some(number) = self.regions.iter().position(|slot| slot.get().is_none()) else { return };
        let region = self.regions[number].get_or_init(|| Region { code, entries });
        for (&key, &index) in &region.entries {
            self.blocks.get(key).inspect(|block| block.set_region(number, index));
        }
    }
}

impl Record {
    fn new(survey: Survey) -> Self {
        let (blocks, chosen, compiled, unreported) = Default::default();
        Self { survey, blocks, chosen, compiled, unreported, stores: 0, stored_blocks: 0 }
    }
}

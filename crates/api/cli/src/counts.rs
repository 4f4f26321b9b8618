//! Reads the counts that a program's processes have left, for coverage or a profile.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use coxa_counts::{AccessCounts, Detail, KernelPlan, Planner, Summary, Totals};
use coxa_object::{CodeObject, display_name};
use coxa_runtime::records::OBJECT_EXTENSION;
use coxa_source::{Code, Lines, read_source};

use crate::supervise::record_files;
use crate::table::plain;

pub struct CountedObject {
    pub lines: Lines,
    /// Those that were launched.
    pub kernels: Vec<CountedKernel>,
}

pub struct CountedKernel {
    pub index: usize,
    pub summary: Summary,
    plan: KernelPlan,
    counters: Vec<u64>,
}

/// What was counted at one instruction. The plan says which of these are.
#[derive(Clone, Copy, Default)]
pub struct StepCounts {
    pub address: u32,
    pub threads: u64,
    /// Of all the waves that ran it, active or not.
    pub lanes: u64,
    /// The threads for which its condition held.
    pub held: u64,
    pub scratch_bytes: u64,
    pub accesses: AccessCounts,
}

impl CountedKernel {
    /// Its own instructions, and then those of the functions that it may call.
    pub fn steps(&self) -> impl Iterator<Item = StepCounts> {
        self.own_steps().chain(self.plan.functions.iter().flat_map(|code| self.steps_of(code)))
    }

    pub fn own_steps(&self) -> impl Iterator<Item = StepCounts> {
        self.steps_of(&self.plan.own)
    }

    fn steps_of(&self, code: &Code) -> impl Iterator<Item = StepCounts> {
        let site = |address: u32| self.plan.plan.site(address).unwrap_or_default();
        let count = |counter: Option<u32>| counter.map_or(0, |counter| self.counters[counter as usize]);
        code.segments().flat_map(move |segment| {
            let first = site(segment[0].address);
            segment.iter().map(move |step| {
                let own = site(step.address);
                let accesses = own.accesses.and_then(|first| self.counters[first as usize..].first_chunk());
                StepCounts {
                    address: step.address,
                    threads: count(first.threads),
                    lanes: count(first.lanes),
                    held: count(own.held),
                    scratch_bytes: count(own.scratch),
                    accesses: accesses.copied().map(AccessCounts::from_array).unwrap_or_default(),
                }
            })
        })
    }
}

impl CountedObject {
    pub fn name_of(&self, kernel: &CountedKernel) -> String {
        display_name(&self.lines.object().kernels()[kernel.index].name)
    }
}

/// Also warns of launches whose counts are not whole.
pub fn read(folder: &Path, detail: Detail) -> anyhow::Result<Vec<CountedObject>> {
    let unreadable = || format!("the counts were lost, since {} cannot be read", folder.display());
    let paths = record_files(folder, &format!(".{OBJECT_EXTENSION}")).with_context(unreadable)?;
    let mut objects = Vec::new();
    for path in paths {
        // The program could not have loaded one that is damaged.
        let Ok(object) = CodeObject::parse(fs::read(&path).with_context(unreadable)?).map(Arc::new) else {
            continue;
        };
        let (mut planner, mut kernels) = (Planner::new(detail), Vec::new());
        for (index, kernel) in object.kernels().iter().enumerate() {
            let Some(Totals { summary, counters }) = Totals::read(&Totals::path(&path, index))? else {
                continue;
            };
            let (plan, name) = (planner.plan(&object, index), plain(&display_name(&kernel.name)));
            ensure!(
                counters.len() == plan.counters,
                "the counts of kernel {name} are from another build of Coxa"
            );
            if summary.cut_short > 0 {
                let Summary { cut_short, launches, .. } = summary;
                eprintln!(
                    "coxa: warning: {cut_short} of the {launches} launches of kernel {name} failed or did not end, so \
                     its counts are not whole"
                );
            }
            kernels.push(CountedKernel { index, summary, plan, counters });
        }
        objects.push(CountedObject { lines: Lines::of(&object), kernels });
    }
    Ok(objects)
}

/// The source files, each read once.
#[derive(Default)]
pub struct Sources {
    /// One name for each file, however the compiler came to it.
    names: HashMap<String, String>,
    texts: BTreeMap<String, std::io::Result<Vec<String>>>,
}

impl Sources {
    pub fn name(&mut self, file: &str) -> String {
        let canonical =
            || fs::canonicalize(file).map_or(file.into(), |path| path.to_string_lossy().into_owned());
        self.names.entry(file.into()).or_insert_with(canonical).clone()
    }

    pub fn lines(&mut self, file: &str) -> Option<&[String]> {
        let read = || Ok(read_source(file)?.lines().map(String::from).collect());
        self.texts.entry(file.into()).or_insert_with(read).as_deref().ok()
    }

    pub fn line(&mut self, file: &str, line: u32) -> Option<&str> {
        Some(self.lines(file)?.get(line.checked_sub(1)? as usize)?)
    }

    pub fn report_missing(&self) {
        for (file, error) in self.texts.iter().filter_map(|(file, text)| Some((file, text.as_ref().err()?))) {
            eprintln!(
                "coxa: error: cannot read the source file {}: {error}; its lines have only numbers",
                plain(file)
            );
        }
    }
}

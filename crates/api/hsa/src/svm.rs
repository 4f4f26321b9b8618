//! Shared virtual memory: the program's own pages, which kernels reach. Their attributes are only stored.

use std::collections::BTreeMap;
use std::ops::Range;

use coxa_host::PAGE_BYTES;
use coxa_host::sync::Lock;
use coxa_hsa_abi::svm_attribute::*;
use coxa_hsa_abi::{SvmAttribute, svm_model};
use rangemap::RangeMap;

use crate::agents::Agent;
use crate::caller::{read_list, write_list};
use crate::error::Result;
use crate::memory::check_range;
use crate::{copies, strict};

const ONLY_STORED: &str =
    "the attributes are stored and read back; memory never moves, and is always coherent";
/// The driver moves 2^9 pages at a time.
const DEFAULT_GRANULARITY: u64 = 9;

/// The values by page, for each attribute. An agent's access is kept under `ACCESS_QUERY`, with the agent.
static VALUES: Lock<BTreeMap<(u64, u64), RangeMap<u64, u64>>> = Lock::new(BTreeMap::new());

fn pages(address: u64, bytes: u64) -> Result<Range<u64>> {
    ensure!(strict::has_svm(), ERROR, "this machine has no shared virtual memory");
    ensure!(bytes > 0, ERROR_INVALID_ARGUMENT, "the size is 0");
    check_range(address, bytes)?;
    Ok(address / PAGE_BYTES..(address + bytes).div_ceil(PAGE_BYTES))
}

fn read_attributes(attributes: u64, count: usize) -> Result<Vec<SvmAttribute>> {
    read_list(attributes, count.try_into().unwrap_or(u32::MAX))
}

fn store(pages: Range<u64>, key: (u64, u64), value: u64) {
    VALUES.lock().entry(key).or_default().insert(pages, value);
}

/// The value that all the pages have, if they agree.
fn uniform(pages: &Range<u64>, key: (u64, u64), default: u64) -> Option<u64> {
    let all = VALUES.lock();
    let Some(map) = all.get(&key) else { return Some(default) };
    let mut values = map.overlapping(pages).map(|(_, &value)| value).chain(map.gaps(pages).map(|_| default));
    values.next().filter(|&first| values.all(|value| value == first))
}

pub fn is_accessible(address: u64, agent: Agent) -> bool {
    let page = address / PAGE_BYTES;
    uniform(&(page..page + 1), (ACCESS_QUERY, agent.handle()), AGENT_NO_ACCESS) != Some(AGENT_NO_ACCESS)
}

/// The key and value to store.
fn check_setting(SvmAttribute { attribute, value }: SvmAttribute) -> Result<((u64, u64), u64)> {
    match attribute {
        AGENT_ACCESSIBLE | AGENT_ACCESSIBLE_IN_PLACE | AGENT_NO_ACCESS => {
            Ok(((ACCESS_QUERY, Agent::get(value)?.handle()), attribute))
        }
        PREFERRED_LOCATION if value != 0 => Ok(((attribute, 0), Agent::get(value)?.handle())),
        GLOBAL_FLAG if value >= svm_model::INDETERMINATE => {
            Err(error!(ERROR_INVALID_ARGUMENT, "{value} is no grain"))
        }
        GLOBAL_FLAG | PREFERRED_LOCATION | MIGRATION_GRANULARITY => Ok(((attribute, 0), value)),
        READ_ONLY | HIVE_LOCAL | READ_MOSTLY | GPU_EXEC => Ok(((attribute, 0), (value != 0).into())),
        _ => Err(error!(ERROR_INVALID_ARGUMENT, "attribute {attribute:#x} cannot be set")),
    }
}

fn answer(pages: &Range<u64>, SvmAttribute { attribute, value }: SvmAttribute) -> Result<SvmAttribute> {
    let value_of = |default, mixed| uniform(pages, (attribute, 0), default).unwrap_or(mixed);
    let value = match attribute {
        ACCESS_QUERY => {
            let default = if Agent::get(value)?.is_gpu() { AGENT_NO_ACCESS } else { AGENT_ACCESSIBLE };
            let access = uniform(pages, (attribute, value), default).unwrap_or(AGENT_NO_ACCESS);
            return Ok(SvmAttribute { attribute: access, value });
        }
        GLOBAL_FLAG => value_of(svm_model::FINE_GRAINED, svm_model::INDETERMINATE),
        MIGRATION_GRANULARITY => value_of(DEFAULT_GRANULARITY, 0),
        READ_ONLY | HIVE_LOCAL | READ_MOSTLY | GPU_EXEC | PREFERRED_LOCATION | PREFETCH_LOCATION => {
            value_of(0, 0)
        }
        _ => return Err(error!(ERROR_INVALID_ARGUMENT, "attribute {attribute:#x} cannot be read")),
    };
    Ok(SvmAttribute { attribute, value })
}

api! {
    #[support(Note(ONLY_STORED))]
    fn hsa_amd_svm_attributes_set(address: u64, bytes: u64, attributes: u64, count: usize) {
        let pages = pages(address, bytes)?;
        let settings = read_attributes(attributes, count)?.into_iter().map(check_setting);
        for (key, value) in settings.collect::<Result<Vec<_>>>()? {
            store(pages.clone(), key, value);
        }
        Ok(())
    }

    #[support(Note(ONLY_STORED))]
    fn hsa_amd_svm_attributes_get(address: u64, bytes: u64, attributes: u64, count: usize) {
        let pages = pages(address, bytes)?;
        let answers = read_attributes(attributes, count)?.into_iter().map(|asked| answer(&pages, asked));
        write_list(attributes, &answers.collect::<Result<Vec<_>>>()?)
    }

    #[support(Note(ONLY_STORED))]
    fn hsa_amd_svm_prefetch_async(
        address: u64, bytes: u64, agent: u64, count: u32, dependencies: u64, completion: u64,
    ) {
        let pages = pages(address, bytes)?;
        let agent = Agent::get(agent)?;
        copies::signal_after(count, dependencies, completion)?;
        store(pages, (PREFETCH_LOCATION, 0), agent.handle());
        Ok(())
    }
}

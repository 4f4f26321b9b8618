//! The caches of each agent.

use coxa_hsa_abi::Visitor;
use coxa_hsa_abi::info::cache::*;

use crate::agents::Agent;
use crate::caller::{unknown_attribute, visit, write, write_list};

/// A cache's handle follows its agent's by its level.
const LEVELS: [u8; 2] = [1, 2];

api! {
    #[support(Full)]
    fn hsa_agent_iterate_caches(agent: u64, visitor: Option<Visitor>, data: u64) {
        let agent = Agent::get(agent)?;
        visit(LEVELS.map(|level| agent.handle() + u64::from(level)), visitor, data)
    }

    #[support(Full)]
    fn hsa_cache_get_info(cache: u64, attribute: u32, value: u64) {
        let with_level = |level: u8| Some((Agent::get(cache.wrapping_sub(level.into())).ok()?, level));
        let found = LEVELS.into_iter().find_map(with_level);
        let (agent, level) = found.ok_or_else(|| error!(ERROR_INVALID_CACHE, "{cache:#x} is not a cache"))?;
        let name = format!("L{level}\0");
        match attribute {
            NAME_LENGTH => write(value, name.len() as u32 - 1),
            NAME => write_list(value, name.as_bytes()),
            LEVEL => write(value, level),
            SIZE => write(value, agent.cache_bytes()[usize::from(level) - 1]),
            _ => unknown_attribute(attribute),
        }
    }
}

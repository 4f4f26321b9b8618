//! What is found out about a kernel before it starts: what its fragments must know of the whole, how large it is, and
//! whether it has an instruction of a kind that has no translation.

use std::collections::BTreeSet;

use coxa_object::CodeObject;
use serde::{Deserialize, Serialize};

use super::code::CodeReader;
use super::escape::pointer_targets;
use super::program::Program;
use super::walk::Walk;
use super::{Fragments, Transfer};
use crate::facts::Usage;
use crate::{LiftError, MAX_JOINED_INSTRUCTIONS, MAX_JOINED_VALUES};

/// The longest instruction that is usual.
const LONG_INSTRUCTION_BYTES: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Survey {
    pub usage: Usage,
    /// How many instructions it saw.
    pub instructions: usize,
    /// About how many values the kernel has, with all that it may call. `None` if that is too large for one function.
    pub joined_values: Option<usize>,
    pub calls_through_pointers: bool,
    /// Where a computed jump may go, of the addresses that are known so far.
    targets: BTreeSet<u32>,
}

impl Survey {
    /// A guess, for code that was not walked.
    pub const BYTES_PER_VALUE: u64 = 2;

    /// Fails if the kernel is too large, or has an instruction of a kind that has no translation. A fragment traps at
    /// any other that cannot be lifted.
    pub fn of(object: &CodeObject, kernel_index: usize) -> Result<Self, LiftError> {
        let code = CodeReader::new(object, kernel_index)?;
        let mut walk = Walk::of_kernel(code)?;
        if walk.is_suspect {
            // The instruction may be one that never runs, such as data after a call that does not return.
            crate::check(object, kernel_index)?;
        }
        let unseen_bytes: u64 =
            object.functions().iter().filter(|_| walk.has_unknown_jump).map(|function| function.size).sum();
        let values = walk.values + (unseen_bytes / Self::BYTES_PER_VALUE) as usize;
        let least_instructions = walk.instructions.max((unseen_bytes / LONG_INSTRUCTION_BYTES) as usize);
        let can_join = least_instructions <= MAX_JOINED_INSTRUCTIONS && walk.values <= MAX_JOINED_VALUES;
        let mut survey = Self {
            usage: walk.usage,
            instructions: walk.instructions,
            joined_values: can_join.then_some(values),
            calls_through_pointers: walk.has_unknown_jump,
            targets: walk.targets.clone(),
        };
        if walk.computes_jumps || walk.is_over_budget() {
            let allocates =
                code.kernel.descriptor.uses_dynamic_stack() && (!can_join || may_allocate(code, &mut walk));
            survey.usage = Usage { shared_aperture: true, private_aperture: true, allocates, ..walk.usage };
        }
        Ok(survey)
    }

    /// Whether the kernel, or a function that it may call, reads a texture object or a surface object.
    pub fn may_use_textures(object: &CodeObject, kernel_index: usize) -> Result<bool, LiftError> {
        let code = CodeReader::new(object, kernel_index)?;
        let mut walk = Walk::of_kernel(code)?;
        if walk.has_unknown_jump {
            walk.visit_all(code.function_starts());
        }
        Ok(walk.usage.textures)
    }

    pub(crate) fn check_joinable(code: CodeReader<'_>) -> Result<(), LiftError> {
        let mut walk = Walk::of_kernel(code)?;
        if walk.has_unknown_jump && !walk.is_over_budget() {
            walk.visit_all(pointer_targets(code).iter().copied());
        }
        let fits = walk.instructions <= MAX_JOINED_INSTRUCTIONS && walk.values <= MAX_JOINED_VALUES;
        fits.then_some(()).ok_or(LiftError::TooLargeToJoin)
    }

    /// For the code that the kernel calls in another object.
    pub fn for_callee(self) -> Self {
        Self { targets: BTreeSet::new(), ..self }
    }

    /// Whether a computed jump may go to `target`: to a function, to the instruction after a call, or to an address
    /// that the code computes. It remembers the target, whose code may compute further ones.
    pub fn admits_jump(&mut self, fragments: &Fragments<'_>, target: u32) -> bool {
        let code = fragments.code;
        let follows_call = || {
            let call = code.fetch(target.wrapping_sub(4)).ok().and_then(|before| Transfer::of(&before, 0));
            matches!(call, Some(Transfer::Call { .. }))
        };
        if !code.contains(target) {
            return false;
        }
        if self.targets.contains(&target) || follows_call() {
            return true;
        }
        let mut is_computed = || {
            let mut walk = Walk::new(code);
            walk.visit_all(self.targets.iter().copied());
            // Another kernel may have passed it a pointer that a function computed.
            if !walk.targets.contains(&target) {
                walk.visit_all(code.function_starts());
            }
            self.targets.extend(&walk.targets);
            walk.is_over_budget() || self.targets.contains(&target)
        };
        let is_admitted =
            code.is_function(target) || code.function_starts().any(|start| start == target) || is_computed();
        self.targets.extend(is_admitted.then_some(target));
        is_admitted
    }
}

/// Whether the kernel, as one function, has a run-time `alloca`.
fn may_allocate<'o>(code: CodeReader<'o>, walk: &mut Walk<'o>) -> bool {
    walk.visit_all(code.function_starts());
    let joined = || Survey::check_joinable(code).and_then(|()| Program::discover(code)).ok();
    (walk.usage.allocates || walk.is_over_budget())
        && joined().is_none_or(|program| program.usage().allocates)
}

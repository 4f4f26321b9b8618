//! Lifts single instructions, for a whole kernel or a fragment, and turns those that cannot be lifted into traps.

use std::collections::BTreeSet;

use coxa_ir::{Expr, ProbePlan, Site, Terminator, TrapKind, Value};
use coxa_isa::Operation::{s_getreg_b32, s_setreg_b32, s_setreg_imm32_b32};
use coxa_isa::{Feature, Operands, VgprMsbs};
use rustc_hash::FxHashSet;

use super::code::CodeReader;
use super::routine::Step;
use super::{Destination, Flag, Transfer};
use crate::registers::Register;
use crate::wave::Wave;
use crate::{Problem, probes};

pub(super) struct StepLifter<'p, 'b> {
    pub code: CodeReader<'p>,
    pub wave: &'p Wave<'b>,
    pub problems: BTreeSet<Problem>,
    plan: Option<&'p ProbePlan>,
    /// The conditions that the current block has already tested.
    required: FxHashSet<Value>,
}

impl<'p, 'b> StepLifter<'p, 'b> {
    pub fn new(code: CodeReader<'p>, wave: &'p Wave<'b>, plan: Option<&'p ProbePlan>) -> Self {
        Self { code, wave, plan, problems: BTreeSet::new(), required: FxHashSet::default() }
    }

    pub fn start_block(&mut self) {
        self.required.clear();
    }

    pub fn site(&self, address: u32) -> Option<Site> {
        self.plan?.site(address)
    }

    /// Adds what a tool wants before an instruction of any kind.
    pub fn announce(&self, address: u32) {
        self.site(address).inspect(|site| probes::before(self.wave, site));
    }

    /// For an instruction that transfers no control. After a failure lifting goes on, in a block that nothing reaches,
    /// to find the other problems.
    pub fn lift(&mut self, step: &Step, address: u32) {
        let wave = self.wave;
        let builder = self.wave.builder;
        let first = builder.function()[builder.block()].body.len();
        let start = probes::Start {
            block: builder.block(),
            value: first,
            new_block: builder.function().blocks.len(),
        };
        let is_lifted = wave.execute(&step.instruction, address);
        if matches!(step.instruction.operands, Operands::ScalarMemory(_)) {
            wave.record_position_if_it_may_fault(first);
        }
        if let Some(site) = self.site(address).filter(|_| is_lifted) {
            probes::after(wave, &site, &step.instruction, start);
        }
        let mut requirements = wave.take_requirements();
        if !is_lifted {
            let reason = if step.instruction.operands == Operands::Graphics {
                "is a graphics instruction, which is not supported"
            } else {
                "is not supported"
            };
            requirements = vec![(builder.bool(false), reason)];
        }
        for (condition, otherwise) in requirements {
            if !condition.is_zero() && !self.required.insert(condition.value) {
                continue;
            }
            let [holds, fails] = [wave.add_successor(), wave.add_successor()];
            builder.terminate(Terminator::Branch(condition.value, [holds, fails]));
            builder.move_to(fails);
            if condition.is_zero() {
                self.fail_at(step, address, otherwise);
            } else {
                self.trap(&self.code.problem_with(&step.instruction, address, otherwise));
            }
            builder.move_to(holds);
        }
    }

    /// For a whole kernel, in which each instruction is lifted for one value of the MSBs, and each routine starts and
    /// returns with zero. If it returns false, it has ended the block with a trap.
    pub fn follow_msbs(&mut self, step: &Step, address: u32) -> bool {
        let changes_routine = matches!(
            step.transfer,
            Some(
                Transfer::Call { .. }
                    | Transfer::Jump(
                        Destination::Computed(_) | Destination::Caller(_) | Destination::LikelyCaller(_)
                    )
            )
        );
        let reaches_mode =
            matches!(step.instruction.operation, s_getreg_b32 | s_setreg_b32 | s_setreg_imm32_b32);
        match step.msbs {
            _ if !self.wave.has(Feature::VgprMsbs) => return true,
            msbs if changes_routine && msbs != Some(VgprMsbs::default()) => {
                self.fail_at(
                    step,
                    address,
                    "leaves its function with `s_set_vgpr_msb` in force, which is not supported",
                );
            }
            None if reaches_mode || VgprMsbs::matter_to(&step.instruction) => {
                self.fail_at(
                    step,
                    address,
                    "is reached with different values of `s_set_vgpr_msb`, which is not supported",
                );
            }
            msbs => {
                self.wave.constant_mode.update(|mode| msbs.unwrap_or_default().in_mode(mode));
                return true;
            }
        }
        false
    }

    /// Checks the last instruction of a block. If it returns false, it has ended the block with a trap.
    pub fn can_leave(&mut self, step: &Step, address: u32) -> bool {
        let target = step.transfer.and_then(|transfer| match (transfer, transfer.destination()) {
            (Transfer::Branch { target, .. }, _) | (_, Some(Destination::Fixed(target))) => Some(target),
            _ => None,
        });
        if self.wave.indexed_operands.take() != 0 {
            self.fail_at(step, address, "ends a block with register indexing on, which is not supported");
        } else if let Some(target) = target.filter(|&target| !self.code.contains(target)) {
            self.fail_at(step, address, &format!("jumps outside the code, to {target:#x}"));
        } else if step.transfer == Some(Transfer::Trap) {
            let text = self.code.decoder.print(&step.instruction);
            let location = self.code.location(address);
            self.wave.trap(TrapKind::Requested, format!("stopped itself with `{text}` at {location}"));
        } else {
            return true;
        }
        false
    }

    pub fn is_set(&self, flag: Flag) -> Expr<'b> {
        let wave = self.wave;
        match flag {
            Flag::Scc => wave.get(Register::Scc),
            Flag::Vcc => wave.is_vcc_nonzero(),
            Flag::Exec => wave.exec().any(wave.builder.bool(true)),
        }
    }

    fn fail_at(&mut self, step: &Step, address: u32, clause: &str) {
        self.fail(self.code.problem_with(&step.instruction, address, clause));
    }

    pub fn fail(&mut self, problem: Problem) {
        self.trap(&problem);
        self.problems.insert(problem);
    }

    pub fn trap(&self, problem: &Problem) {
        self.wave.trap(TrapKind::Illegal, problem.trap_message());
    }
}

//! Runs strips by their states, as [`coxa_workgroup::ResumeFn`] describes: one loop over the strips, and a dispatch on
//! each one's state.

use std::mem::offset_of;

use coxa_ir::Block;
use coxa_workgroup::{Context, state};

use super::emitter::{Emitter, Schedule};
use crate::llvm::{BranchWeights, Label, Operand, Ty};

struct Arrivals {
    next: Label,
    /// The state in which a strip comes to `next`, by each edge.
    states: Vec<(Operand, Label)>,
}

impl Schedule for Arrivals {
    fn suspend(&mut self, emitter: &Emitter<'_>, class: u32, resume: Option<Block>) {
        let index = resume.map_or(0, |resume| emitter.start_indices[&resume]);
        self.states.push((Ty::I32.constant(u64::from(class) + index as u64), emitter.writer.current()));
        emitter.writer.jump(self.next);
    }
}

impl Emitter<'_> {
    /// The blocks are those of one part, in reverse postorder. A strip that goes on in another part is left in a state
    /// of the class [`state::START`].
    pub fn write_strip_loop(&self, blocks: &[Block]) {
        let writer = &self.writer;
        let [first, end, limit] = ["%first", "%end", "%limit"].map(|name| Operand::named(Ty::I32, name));
        let labels = self.labels(blocks);
        // Any other block comes after a start that leads to it.
        let first_start = labels[&blocks[0]];
        self.write_invariants();
        let entry = writer.current();
        let [top, dispatch, next, done] = [(); 4].map(|()| writer.label());
        let [strip, least, reached] = [(); 3].map(|()| writer.local(Ty::I32));
        writer.jump(top);
        writer.start(top);
        self.enter_strip(strip);
        let mut arrivals = Arrivals { next, states: Vec::new() };
        let state_slot = (self.start_indices.len() > 1).then(|| {
            writer.index(self.field(Ty::POINTER, offset_of!(Context, states)), writer.resize(strip, 64), 4)
        });
        if let Some(slot) = state_slot {
            let state = writer.load(Ty::I32, slot, 4);
            writer.branch(writer.compare("icmp ult", state, limit), BranchWeights::Likely, [dispatch, next]);
            arrivals.states.push((state, top));
            writer.start(dispatch);
            let case = |block: &Block| Some((*self.start_indices.get(block)?, labels[block]));
            let index = writer.with_constant("and", state, state::INDEX.into());
            writer.switch(index, first_start, blocks[1..].iter().filter_map(case));
        } else {
            writer.jump(first_start);
        }

        self.write_blocks(blocks, &labels, &mut arrivals);

        writer.start(next);
        let reached = if arrivals.states.is_empty() { Ty::I32.constant(state::DONE.into()) } else { reached };
        if !arrivals.states.is_empty() {
            writer.phi(next, reached, arrivals.states);
        }
        if let Some(slot) = state_slot {
            writer.store(reached, slot, 4);
        }
        let lower = if state_slot.is_some() { writer.intrinsic("umin", &[least, reached]) } else { least };
        let following = writer.with_constant("add", strip, 1);
        writer.branch(writer.compare("icmp ult", following, end), BranchWeights::Likely, [top, done]);
        writer.phi(top, strip, [(first, entry), (following, next)]);
        writer.phi(top, least, [(Ty::I32.constant(state::DONE.into()), entry), (lower, next)]);
        writer.start(done);
        writer.line(format_args!("ret {lower}"));
    }
}

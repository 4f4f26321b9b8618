//! Keeps a workgroup's state in step with the [trace](super::traces) that it follows.

use coxa_ir::{Shortcut, Space};
use coxa_workgroup::Screen;

use super::group_checker::GroupChecker;
use super::traces::{Barriers, END, Mode};
use crate::instrument::protocol::ProbeKind;

/// With fewer, recording a trace would take longer than it saves.
const MIN_WORKGROUPS: u64 = 3;

impl GroupChecker<'_> {
    pub fn start_tracing(&mut self, size: [u32; 3]) {
        if self.launch.kernel.block_count() >= MIN_WORKGROUPS && self.lds_plan.is_none() {
            self.windows.shortcuts.expected = self.trace.start(size);
        }
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.trace.position(self.windows.shortcuts.expected)
    }

    /// Takes the screen as the trace's next event, or else stops following the trace.
    #[inline(always)]
    pub fn repeats_trace(&mut self, screen: &Screen<'_>) -> bool {
        let Some(window) = self.trace.repeat(self.position(), screen) else {
            self.leave_trace();
            return false;
        };
        if screen.question.shortcut() == Shortcut::Window {
            self.windows.set(screen, Some(Space::Lds), window);
        }
        let expected = &mut self.windows.shortcuts.expected;
        *expected = expected.wrapping_add(1);
        true
    }

    /// Orders global memory by the barriers that a running wave has passed.
    #[inline(always)]
    pub fn follow_barriers(&mut self, wave: u32) {
        let Barriers { passed, arrived } = self.trace.barriers_at(self.position());
        let has_left = arrived >> wave & 1;
        if has_left != 0 && arrived.count_ones() as usize != self.group.waves.len() {
            return self.leave_trace();
        }
        self.pass_barriers(passed + has_left);
    }

    #[inline(always)]
    fn pass_barriers(&mut self, count: u32) {
        if count > self.group.barriers.passed {
            self.group.order_global_memory(self.clock.now());
            self.group.barriers.passed = count;
            self.clock.tick();
        }
    }

    /// For an event after which the verdicts depend on more than the trace holds.
    pub fn stop_tracing(&mut self) {
        if self.trace.mode == Mode::Following {
            self.leave_trace();
        }
        self.trace.mode = Mode::Off;
    }

    /// Brings the shadow of LDS, and the waves at the next barrier, up to date.
    #[cold]
    fn leave_trace(&mut self) {
        let position = self.position();
        let barriers = self.trace.barriers_at(position);
        self.pass_barriers(barriers.passed);
        let passed = self.group.barriers.passed;
        let trace = std::mem::take(&mut self.trace);
        trace.replay(position, |screen, site| {
            if self.group.has_passed(screen.wave as usize) {
                self.group.order_lds(self.clock.now());
            }
            self.clock.tick();
            match ProbeKind::of(screen.question.number()) {
                ProbeKind::Access(access) => _ = self.passes(screen, access, site),
                _ => _ = self.group.arrive(screen.wave as usize, site, screen.lanes.mask),
            }
        });
        if passed > barriers.passed {
            self.group.order_lds(self.clock.now());
        }
        self.clock.tick();
        self.trace = trace;
        self.trace.leave(position);
        self.windows.shortcuts.expected = &END;
    }
}

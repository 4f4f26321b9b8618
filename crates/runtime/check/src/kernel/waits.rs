//! Finds the uses of a load that come before the wait for it. A wave's scoreboard has its registers, and this has the
//! LDS that it is writing.

use coxa_waits::{Plan, Ticket};
use coxa_workgroup::{Lanes, lanes_of};

use super::group_checker::GroupChecker;
use crate::instrument::protocol::{Action, MemoryAccess};

/// Past this many, a wave's complete writes are forgotten though no barrier has shown them to the others.
const MAX_WRITES: usize = 1024;

/// A write to LDS that some wave may not know to be complete.
pub struct LdsWrite {
    wave: u32,
    site: u32,
    ticket: Ticket,
    /// How many barriers its workgroup had passed.
    barriers: u32,
    /// The runs of bytes that it writes, each with its first lane.
    runs: Vec<(u64, u64, usize)>,
}

impl GroupChecker<'_> {
    pub fn step(&mut self, wave: u32, address: u32, exec: u64) {
        let Some(plan) = self.launch.kernel.wait_plan() else { return };
        let mut hazards = Vec::new();
        self.group.waves[wave as usize]
            .scoreboard
            .run(plan, address, exec, &mut |hazard| hazards.push(hazard));
        for hazard in hazards {
            let caller = self.group.waves[wave as usize].caller();
            let [site, load] =
                [hazard.address, hazard.load].map(|address| self.find_site((caller, address), None));
            let action = if hazard.is_write { "overwritten" } else { "read" };
            let what = format!("{} is {action}", hazard.register);
            let reporter = self.reporter(wave, site);
            let thread = reporter.first_thread + hazard.lane;
            reporter.early_use(
                hazard.lane as usize,
                ("load", load, thread),
                &what,
                &format!("{} before it", hazard.wait),
            );
        }
    }

    /// For an access to LDS, in a kernel whose writes to it are followed.
    pub fn follow_lds_writes(
        &mut self,
        plan: &Plan,
        (wave, origin, site): (u32, u32, u32),
        access: MemoryAccess,
        lanes: &Lanes<'_>,
    ) {
        let bytes = u64::from(access.bytes);
        let group = &mut self.group;
        let waves = &group.waves;
        group.lds_writes.retain(|write| !waves[write.wave as usize].shown.includes(write.ticket));
        let own = &waves[wave as usize];
        if let Some(ticket) = own.scoreboard.last_ticket().filter(|_| plan.has_ticket(origin)) {
            let mut runs: Vec<(u64, u64, usize)> = Vec::new();
            for (lane, start) in lanes_of(lanes.mask).map(|lane| (lane, lanes.address(lane))) {
                match runs.last_mut() {
                    Some((_, end, _)) if *end == start => *end += bytes,
                    _ => runs.push((start, start + bytes, lane)),
                }
            }
            if group.lds_writes.len() >= MAX_WRITES {
                let completed = own.scoreboard.completed();
                group.lds_writes.retain(|write| write.wave != wave || !completed.includes(write.ticket));
            }
            return group.lds_writes.push(LdsWrite {
                wave,
                site,
                ticket,
                barriers: group.barriers.passed,
                runs,
            });
        }
        let is_outstanding = |write: &&LdsWrite| {
            let is_waited_for = waves[write.wave as usize].scoreboard.completed().includes(write.ticket);
            match write.wave == wave || own.acquired > 0 {
                // A store is in order with its wave's later accesses to LDS, such as that which sets a flag.
                true => !is_waited_for && !write.ticket.is_store(),
                // With no barrier between, it is a race.
                false => write.barriers < group.barriers.passed,
            }
        };
        let meets = |write: &'_ LdsWrite| {
            lanes_of(lanes.mask).find_map(|lane| {
                let address = lanes.address(lane);
                let (.., first) =
                    write.runs.iter().find(|&&(start, end, _)| address < end && start < address + bytes)?;
                Some((lane, *first, write.wave, write.site, write.ticket))
            })
        };
        let mut outstanding =
            group.lds_writes.iter().rev().filter(|_| access.action != Action::Write).filter(is_outstanding);
        let Some((lane, first, writer, write, ticket)) = outstanding.find_map(meets) else { return };
        let noun = if ticket.is_store() { "store" } else { "load" };
        let cure = match writer == wave {
            true => format!("{} before it", own.scoreboard.wait_for(plan, ticket, origin)),
            false => format!("a wait in the wave that {noun}s, before the barrier,"),
        };
        let what = format!("byte {} of shared memory is read", lanes.address(lane));
        let thread = self.reporter(writer, write).first_thread + first as u32;
        self.reporter(wave, site).early_use(lane, (noun, write, thread), &what, &cure);
    }
}

//! Finds the uses of a load that come before the wait for it. A wave's scoreboard has its registers, and this has the
//! LDS that it is loading into.

use coxa_waits::{Plan, Ticket};
use coxa_workgroup::{Lanes, lanes_of};

use super::group_checker::GroupChecker;
use crate::instrument::protocol::{Action, MemoryAccess};

/// Past this many, a wave's complete loads are forgotten though no barrier has shown them to the others.
const MAX_LOADS: usize = 1024;

/// A load into LDS that some wave may not know to be complete.
pub struct LdsLoad {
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
                (load, thread),
                &what,
                &format!("{} before it", hazard.wait),
            );
        }
    }

    /// For an access to LDS, in a kernel that loads into it.
    pub fn follow_lds_loads(
        &mut self,
        plan: &Plan,
        (wave, origin, site): (u32, u32, u32),
        access: MemoryAccess,
        lanes: &Lanes<'_>,
    ) {
        let bytes = u64::from(access.bytes);
        let group = &mut self.group;
        let waves = &group.waves;
        group.lds_loads.retain(|load| load.ticket > waves[load.wave as usize].lds_loads_shown);
        if plan.loads_into_lds(origin) {
            let mut runs: Vec<(u64, u64, usize)> = Vec::new();
            for (lane, start) in lanes_of(lanes.mask).map(|lane| (lane, lanes.address(lane))) {
                match runs.last_mut() {
                    Some((_, end, _)) if *end == start => *end += bytes,
                    _ => runs.push((start, start + bytes, lane)),
                }
            }
            let ticket = waves[wave as usize].scoreboard.last_lds_load();
            let own = waves[wave as usize].scoreboard.lds_loads_done();
            if group.lds_loads.len() >= MAX_LOADS {
                group.lds_loads.retain(|load| load.wave != wave || load.ticket > own);
            }
            return group.lds_loads.push(LdsLoad {
                wave,
                site,
                ticket,
                barriers: group.barriers.passed,
                runs,
            });
        }
        let is_outstanding = |load: &&LdsLoad| {
            let is_waited_for = load.ticket <= waves[load.wave as usize].scoreboard.lds_loads_done();
            match load.wave == wave || waves[wave as usize].acquired > 0 {
                true => !is_waited_for,
                // With no barrier between, it is a race.
                false => load.barriers < group.barriers.passed,
            }
        };
        let meets = |load: &'_ LdsLoad| {
            lanes_of(lanes.mask).find_map(|lane| {
                let address = lanes.address(lane);
                let (.., first) =
                    load.runs.iter().find(|&&(start, end, _)| address < end && start < address + bytes)?;
                Some((lane, *first, load.wave, load.site, load.ticket))
            })
        };
        let mut outstanding =
            group.lds_loads.iter().rev().filter(|_| access.action != Action::Write).filter(is_outstanding);
        let Some((lane, first, loader, load, ticket)) = outstanding.find_map(meets) else { return };
        let cure = match loader == wave {
            true => format!("{} before it", waves[wave as usize].scoreboard.wait_for(plan, ticket, origin)),
            false => "a wait in the wave that loads, before the barrier,".into(),
        };
        let what = format!("byte {} of shared memory is read", lanes.address(lane));
        let thread = self.reporter(loader, load).first_thread + first as u32;
        self.reporter(wave, site).early_use(lane, (load, thread), &what, &cure);
    }
}

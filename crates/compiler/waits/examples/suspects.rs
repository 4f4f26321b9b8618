//! Lists the suspects in a seeded sample of a library's kernels, and says how many kernels need a plan.
//!
//! Usage: `suspects OBJECTS KERNELS FILE...`. It takes up to `OBJECTS` code objects for each target, and up to
//! `KERNELS` kernels from each.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, fs};

use coxa_isa::Decoder;
use coxa_object::{CodeObject, find_fat_binaries};
use coxa_testkit::Random;
use coxa_waits::Plan;

#[derive(Default)]
struct Totals {
    objects: usize,
    kernels: usize,
    with_suspects: usize,
    with_plans: usize,
    following_lds: usize,
    time: Duration,
    longest: Duration,
}

fn main() {
    let mut arguments = env::args().skip(1);
    let [objects, kernels]: [usize; 2] = [(); 2]
        .map(|()| arguments.next().and_then(|count| count.parse().ok()).expect("two counts come first"));
    let mut random = Random(1);
    let mut totals: BTreeMap<&str, Totals> = BTreeMap::new();
    for file in shuffled(arguments.collect(), &mut random) {
        let binaries = find_fat_binaries(file.as_ref(), fs::read(&file).expect("a file")).unwrap_or_default();
        for binary in shuffled(binaries, &mut random) {
            for target in binary.targets() {
                let totals = totals.entry(target.name()).or_default();
                let load = || binary.choose(target.into()).ok()?.load().ok();
                let Some(object) = (totals.objects < objects).then(load).flatten() else { continue };
                totals.objects += usize::from(!object.kernels().is_empty());
                for index in
                    shuffled((0..object.kernels().len()).collect(), &mut random).into_iter().take(kernels)
                {
                    examine(&file, &object, index, totals);
                }
            }
        }
    }
    for (target, Totals { kernels, with_suspects, with_plans, following_lds, time, longest, .. }) in totals {
        let mean = time / kernels.max(1) as u32;
        eprintln!(
            "{target}: {kernels} kernels, {with_plans} with plans, {with_suspects} with suspects, \
             {following_lds} following LDS, {mean:.1?} each, {longest:.1?} at most"
        );
    }
}

fn shuffled<T>(mut items: Vec<T>, random: &mut Random) -> Vec<T> {
    (1..items.len()).for_each(|index| items.swap(index, random.below(index + 1)));
    items
}

fn examine(file: &str, object: &CodeObject, index: usize, totals: &mut Totals) {
    let started = Instant::now();
    let plan = Plan::of(object, index);
    let time = started.elapsed();
    totals.kernels += 1;
    totals.time += time;
    totals.longest = totals.longest.max(time);
    totals.with_plans += usize::from(plan.is_some());
    totals.following_lds += usize::from(plan.as_ref().is_some_and(Plan::follows_lds));
    let Some(plan) = plan.filter(|plan| !plan.suspects().is_empty()) else { return };
    totals.with_suspects += 1;
    let kernel = &object.kernels()[index];
    let decoder = Decoder::new(object.target(), kernel.descriptor.wave_size());
    let text = |address: u32| {
        let instruction = object.code_at(address.into()).and_then(|code| decoder.decode(code).ok());
        format!("{address:#x} {}", decoder.print(&instruction.expect("the plan decoded it")))
    };
    println!("{file} {} {:#x} {}", object.target(), kernel.entry, kernel.name);
    for suspect in plan.suspects() {
        println!("    {}  <-  {}", text(suspect.address), text(suspect.load));
    }
}

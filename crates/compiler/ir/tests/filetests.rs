//! Runs the cases in `tests/files/PASS/*.ir`, as `docs/ir.md` describes them.
//! With `UPDATE_EXPECT=1` it writes each pass's output into the file, in place of the expected one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, panic};

use coxa_ir::analysis::Pointers;
use coxa_ir::passes::arguments::KnownLaunch;
use coxa_ir::passes::{self, alone};
use coxa_ir::strips::{self, Plan, alone::Scheduling};
use coxa_ir::{Function, ParseError, threads, verify};

type Pass = fn(&mut Function, &Settings<'_>);

/// Each folder's pass.
const PASSES: &[(&str, Pass)] = &[
    ("accumulators", |function, _| threads::alone::accumulators(function)),
    ("addresses", |function, _| strips::alone::addresses(function, 1)),
    ("affine", |function, _| _ = strips::alone::affine(function)),
    ("arguments", |function, _| {
        let launch = KnownLaunch { arguments: vec![(0, None), (8, Some(7))], counts: [5, 1, 1] };
        passes::arguments::assume(function, &launch)
    }),
    ("awaits", |function, _| alone::awaits(function)),
    ("batches", |function, _| threads::alone::batches(function)),
    ("simplify_cfg", |function, _| _ = alone::simplify_cfg(function)),
    // The parser works them out, and this folder's outputs show them.
    ("known_bits", |_, _| ()),
    ("branch_conditions", |function, settings| match settings.get("threads", false) {
        true => alone::make_branches_divergent(function, true, &mut |_, _| ()),
        false => alone::branch_conditions(function),
    }),
    ("chains", |function, _| strips::order_chains(function, 1)),
    ("constant_masks", |function, _| strips::remove_constant_masks(function)),
    ("counters", |function, _| strips::merge_counters(function)),
    ("dead_code", |function, _| alone::dead_code(function)),
    ("division", |function, _| alone::division(function)),
    ("dot_pairs", |function, _| strips::join_dots(function)),
    ("early_exits", |function, _| strips::alone::early_exits(function)),
    ("exit_values", |function, _| threads::alone::exit_values(function)),
    ("exchange", |function, settings| strips::alone::exchange(function, &settings.plan(), &mut |_, _| ())),
    ("fences", |function, settings| alone::fences(function, settings.get("counts_loads", false))),
    ("if_conversion", |function, _| _ = alone::if_conversion(function)),
    ("forwarding", |function, _| strips::forward(function)),
    ("fusion", |function, settings| strips::fuse(function, settings.get("strips", 2))),
    ("fold", |function, _| alone::fold(function)),
    ("redundant_fences", |function, _| threads::alone::redundant_fences(function)),
    ("induction", |function, _| alone::induction(function)),
    ("interleaving", |function, _| strips::alone::interleaving(function)),
    ("invariant_branches", |function, _| strips::alone::invariant_branches(function)),
    ("lane_tests", |function, _| strips::alone::lane_tests(function)),
    ("lane_spills", |function, _| alone::lane_spills(function)),
    ("local_branches", |function, _| alone::local_branches(function)),
    // The analysis shows in which booleans the pass finds equal.
    ("mask_facts", |function, _| alone::mask_logic(function)),
    ("mask_logic", |function, _| alone::mask_logic(function)),
    ("masks", |function, _| alone::masks(function)),
    ("sync_points", |function, settings| {
        let as_threads = Plan { lanes: 1, in_order: false, ..settings.plan() };
        let (plan, scheduling) = match settings.take::<String>("scheduling").as_deref() {
            None => (Plan { lanes: 16, in_order: true, ..as_threads }, Scheduling::Coroutines),
            Some("threads") => (as_threads, Scheduling::Threads),
            Some("lockstep") => (as_threads, Scheduling::Lockstep),
            Some(other) => panic!("`scheduling={other}` is not valid"),
        };
        strips::alone::sync_points(function, &plan, scheduling, &threads::alone::crossing_values);
    }),
    ("merges", |function, _| alone::merges(function)),
    ("narrow", |function, _| alone::narrow(function)),
    ("optimize", |function, _| passes::optimize(function, &mut |_, _| ())),
    ("pairs", |function, settings| match settings.get("uniform", false) {
        true => alone::pairs(function, alone::PairSelection::Uniform),
        false => alone::pairs(function, alone::PairSelection::All),
    }),
    ("provenance", |function, _| function.signature.disjoint = Pointers::of(function)),
    ("jump_threading", |function, settings| {
        alone::make_branches_divergent(function, settings.get("keeps_order", false), &mut |_, _| ())
    }),
    ("scalar", |function, settings| {
        if let Some(cut) =
            strips::cut_into_lanes(function, &Plan { lanes: 1, ..settings.plan() }, &mut |_, _| ())
        {
            *function = cut;
        }
    }),
    ("scratch", |function, settings| {
        // The pipeline runs it more than once.
        let sees_spills = settings.get("sees_spills", true);
        for _ in 0..2 {
            alone::scratch(function, sees_spills);
        }
    }),
    ("square_roots", |function, _| alone::square_roots(function)),
    ("simplify", |function, _| passes::simplify(function)),
    ("specialize", |function, settings| {
        let block = settings.block().expect("the case needs `block=`");
        alone::specialize(function, block, settings.get("longest_grid", u32::MAX));
    }),
    ("transposed", |function, settings| {
        let plan = Plan { lanes: 8, block: Some([8, 8, 1]), transposed: true, ..settings.plan() };
        if let Some(cut) = strips::cut_transposed(function, &plan, &mut |_, _| ()) {
            *function = cut;
        }
    }),
    ("undefined_phis", |function, _| alone::undefined_phis(function)),
    ("unrolling", |function, _| _ = threads::alone::unrolling(function)),
    ("wave_indices", |function, settings| {
        alone::wave_indices(function, settings.block().expect("the case needs `block=`"))
    }),
    ("pacing", |function, settings| strips::pace_waves(function, settings.get("items", 256))),
    ("yields", |function, _| strips::alone::yields(function)),
    ("work_items", |function, settings| strips::alone::work_items(function, &settings.plan())),
];

/// The `key=value` words after a case's name that its pass has not yet asked for.
struct Settings<'t>(RefCell<BTreeMap<&'t str, &'t str>>);

impl Settings<'_> {
    fn take<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        let text = self.0.borrow_mut().remove(key)?;
        Some(text.parse().unwrap_or_else(|_| panic!("`{key}={text}` is not valid")))
    }

    fn get<T: std::str::FromStr>(&self, key: &str, default: T) -> T {
        self.take(key).unwrap_or(default)
    }

    fn plan(&self) -> Plan {
        let block = self.block().or(Some([64, 1, 1]));
        Plan { lanes: self.get("lanes", 16), register_lanes: 8, block, in_order: true, transposed: false }
    }

    /// Reads `block=16x16x1`.
    fn block(&self) -> Option<[u32; 3]> {
        let sizes: Option<Vec<u32>> =
            self.take::<String>("block")?.split('x').map(|size| size.parse().ok()).collect();
        Some(sizes.and_then(|sizes| sizes.try_into().ok()).expect("a block is written as 16x16x1"))
    }
}

struct Case<'t> {
    /// Its name and settings.
    title: &'t str,
    input: &'t str,
    /// None if the pass must leave the input as it is.
    expected: Option<&'t str>,
}

impl<'t> Case<'t> {
    fn new(text: &'t str) -> Result<Self, String> {
        let (title, rest) = text.split_once('\n').ok_or("the case is empty")?;
        let (input, outcome) = rest.split_once("\n---").ok_or("the case has no `---` line")?;
        if !input.starts_with("; ") {
            return Err("a case starts with a comment".to_owned());
        }
        Ok(Self { title, input, expected: Some(outcome.trim()).filter(|&text| text != "unchanged") })
    }

    /// The pass's output, unless the input must stay and did. `line` is the line of the title.
    fn run(&self, folder: &str, pass: Pass, line: usize) -> Result<Option<String>, String> {
        let located = |error: ParseError| ParseError { line: error.line + line, ..error }.to_string();
        let mut function: Function = self.input.parse().map_err(located)?;
        let mut before = function.clone();
        if !["known_bits", "dead_code"].contains(&folder) {
            alone::dead_code(&mut before);
        }

        let pairs =
            self.title.split_whitespace().skip(1).map(|word| word.split_once('=').unwrap_or((word, "")));
        let settings = Settings(RefCell::new(pairs.collect()));
        panic::catch_unwind(panic::AssertUnwindSafe(|| pass(&mut function, &settings)))
            .map_err(|_| "the pass panicked")?;
        if let Some((key, _)) = settings.0.into_inner().pop_first() {
            return Err(format!("the pass has no setting `{key}`"));
        }
        verify(&function).map_err(|fault| format!("{fault}:\n{function}"))?;
        if folder != "known_bits" {
            alone::dead_code(&mut function);
        }
        // A pass that only moves a function to the next stage has left it unchanged.
        before.stage = function.stage;
        let before = numbered(before).to_string();
        let function = numbered(function);
        let printed = function.to_string();
        let again: Function =
            printed.parse().map_err(|error| format!("{error} of the output:\n{printed}"))?;
        if again.to_string() != printed {
            return Err(format!("the output:\n{printed}parses as:\n{again}"));
        }
        let after = if folder == "known_bits" { format!("{function:#}") } else { printed };
        match (self.expected, after == before) {
            (None, true) => Ok(None),
            (None, false) => Err(format!("it must stay unchanged, but became:\n{after}")),
            (Some(_), true) => Err("the pass changed nothing".to_owned()),
            (Some(_), false) => Ok(Some(after)),
        }
    }
}

fn numbered(mut function: Function) -> Function {
    alone::compact(&mut function);
    function
}

/// Returns the failures.
fn run_file(path: &Path, folder: &str, pass: Pass, updates: bool) -> Vec<String> {
    const START: &str = "\n=== ";
    let text = fs::read_to_string(path).unwrap();
    let (opening, cases) = text.split_once(START).unwrap_or_else(|| panic!("{path:?} has no case"));
    let mut failures = Vec::new();
    let mut updated = opening.to_owned();
    let mut line = opening.matches('\n').count() + 2;
    for text in cases.split(START) {
        let mut kept = text.to_owned();
        let outcome = Case::new(text).and_then(|case| match case.run(folder, pass, line)? {
            Some(output) if Some(output.trim()) != case.expected => {
                kept = format!("{}\n{}\n---\n{output}", case.title, case.input);
                if updates { Ok(()) } else { Err(format!("the output is:\n{output}")) }
            }
            _ => Ok(()),
        });
        let title = text.lines().next().unwrap_or_default();
        failures.extend(outcome.err().map(|why| format!("{}:{line}: {title}: {why}", path.display())));
        updated += &(START.to_owned() + &kept);
        line += text.matches('\n').count() + 1;
    }
    if updates && updated != text {
        fs::write(path, updated).unwrap();
    }
    failures
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

#[test]
fn each_pass_gives_the_expected_output() {
    let updates = env::var_os("UPDATE_EXPECT").is_some_and(|value| value == "1");
    let mut failures = Vec::new();
    for folder in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files")) {
        let known = PASSES.iter().find(|(name, _)| folder.ends_with(name));
        let &(name, pass) = known.unwrap_or_else(|| panic!("no pass has the name of {folder:?}"));
        for path in entries(&folder).iter().filter(|path| path.extension().is_some_and(|end| end == "ir")) {
            failures.extend(run_file(path, name, pass, updates));
        }
    }
    assert!(failures.is_empty(), "{} cases failed\n\n{}", failures.len(), failures.join("\n\n"));
}

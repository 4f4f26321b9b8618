//! Calls every entry point of the API list with each kind of bad argument in each place.
//!
//! The other arguments are good wherever their name says how, so that the call gets as far as the bad one.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::LazyLock;

use coxa_hsa::{Call, Status, Support, calls};
use coxa_testkit::{Build, output_of, toolchain_folder};

const UNMAPPED: u64 = 0x7000;
const NOT_AN_ADDRESS: u64 = 0x5a5a_5a5a_5a5a_5a50;
const PAGE: u64 = 4096;

static CODE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    Build::source("#include <hip/hip_runtime.h>\nextern \"C\" __global__ void idle() {}")
        .target("gfx90a")
        .code_object()
});

fn call_raw(call: &Call, arguments: &[u64]) -> Status {
    type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Status;
    let [a, b, c, d, e, f, g, h, i, j] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: every argument is a word, and a function ignores those beyond its own.
    let function: Function = unsafe { std::mem::transmute(call.functions[0].0) };
    function(a, b, c, d, e, f, g, h, i, j)
}

fn call(name: &str, arguments: &[u64]) -> Status {
    call_raw(calls().find(|call| call.names.contains(&name)).unwrap(), arguments)
}

/// Calls a function whose last argument receives its result.
fn make(name: &str, arguments: &[u64]) -> u64 {
    let mut result = 0u64;
    assert_eq!(call(name, &[arguments, &[&raw mut result as u64]].concat()), Status::SUCCESS, "{name}");
    result
}

/// The last handle that an `iterate` call shows.
fn last_of(name: &str, arguments: &[u64]) -> u64 {
    extern "C" fn keep(handle: u64, last: &mut u64) -> Status {
        *last = handle;
        Status::SUCCESS
    }
    make(name, &[arguments, &[keep as *const () as u64]].concat())
}

extern "C" fn do_nothing() -> u64 {
    0
}

fn words(first: &[u64]) -> u64 {
    let mut words = vec![0; 1024];
    words[..first.len()].copy_from_slice(first);
    words.leak().as_mut_ptr() as u64
}

/// A new object for a parameter that takes a handle, with the call that destroys it, if any does.
fn new_handle(parameter: &str) -> Option<(u64, Option<&'static str>)> {
    let good = |parameter| new_handle(parameter).unwrap().0;
    let code = [CODE.as_ptr() as u64, CODE.len() as u64];
    let name = c"idle.kd".as_ptr() as u64;
    Some(match parameter {
        "agent" | "target_agent" | "source_agent" => (last_of("hsa_iterate_agents", &[]), None),
        "pool" | "other_pool" => (last_of("hsa_amd_agent_iterate_memory_pools", &[make_host()]), None),
        "region" => (last_of("hsa_agent_iterate_regions", &[make_host()]), None),
        "isa" | "code_isa" | "agent_isa" => (last_of("hsa_agent_iterate_isas", &[good("agent")]), None),
        "cache" => (last_of("hsa_agent_iterate_caches", &[good("agent")]), None),
        "wavefront" => (last_of("hsa_isa_iterate_wavefronts", &[good("isa")]), None),
        "signal" | "completion" => (make("hsa_signal_create", &[0, 0, 0]), Some("hsa_signal_destroy")),
        "group" => {
            let lists = [1, words(&[good("signal")]), 1, words(&[good("agent")])];
            (make("hsa_signal_group_create", &lists), Some("hsa_signal_group_destroy"))
        }
        "queue" => {
            let doorbell = good("signal");
            (make("hsa_soft_queue_create", &[good("region"), 1, 0, 1, doorbell]), Some("hsa_queue_destroy"))
        }
        "executable" => (make("hsa_executable_create_alt", &[0, 2, 0]), Some("hsa_executable_destroy")),
        "reader" => {
            (make("hsa_code_object_reader_create_from_memory", &code), Some("hsa_code_object_reader_destroy"))
        }
        "code_object" => {
            (make("hsa_code_object_deserialize", &[code[0], code[1], 0]), Some("hsa_code_object_destroy"))
        }
        "code_symbol" => (make("hsa_code_object_get_symbol", &[good("code_object"), name]), None),
        "loaded_object" | "symbol" => {
            let (executable, agent) = (good("executable"), good("agent"));
            let loaded =
                make("hsa_executable_load_agent_code_object", &[executable, agent, good("reader"), 0]);
            let symbol = make("hsa_executable_get_symbol_by_name", &[executable, name, words(&[agent])]);
            (if parameter == "symbol" { symbol } else { loaded }, None)
        }
        "memory" => (
            make("hsa_amd_vmem_handle_create", &[good("pool"), PAGE, 0, 0]),
            Some("hsa_amd_vmem_handle_release"),
        ),
        _ => return None,
    })
}

fn make_host() -> u64 {
    const NEAREST_CPU: u64 = 0xa113;
    make("hsa_agent_get_info", &[last_of("hsa_iterate_agents", &[]), NEAREST_CPU])
}

/// Every other number is `number`: some calls want zeros, and others ones.
fn good(call: &Call, (name, type_name): (&str, &str), number: u64) -> u64 {
    let handle = |parameter| new_handle(parameter).unwrap().0;
    let takes = |wanted| call.parameters.iter().any(|&(other, _)| other == wanted);
    match name {
        _ if type_name.starts_with("Option") => do_nothing as *const () as u64,
        "address" | "target" | "source" => make("hsa_amd_memory_pool_allocate", &[handle("pool"), PAGE, 0]),
        "bytes" if takes("code") => CODE.len() as u64,
        "bytes" => PAGE,
        "code" => CODE.as_ptr() as u64,
        "name" => c"idle.kd".as_ptr() as u64,
        "signals" | "dependencies" => words(&[handle("signal")]),
        "agents" | "consumers" | "agent_pointer" => words(&[handle("agent")]),
        "value" if takes("attribute") => words(&[]),
        "result" if takes("allocator") => words(&[size_of::<[u64; 7]>() as u64]),
        _ if type_name == "u64" && is_pointer(name) => words(&[]),
        _ => new_handle(name).map_or(number, |(handle, _)| handle),
    }
}

fn is_pointer(name: &str) -> bool {
    const LISTS: [&str; 9] = [
        "table",
        "conditions",
        "operands",
        "mask",
        "attributes",
        "descriptions",
        "descriptors",
        "size",
        "name",
    ];
    name.ends_with("result") || name.ends_with("_offset") || LISTS.contains(&name)
}

/// The bad values for a parameter, each with whether a call that is otherwise good must refuse it.
fn bad_values(call: &Call, (name, type_name): (&str, &str)) -> Vec<(u64, bool)> {
    let is_value = name == "value" && call.parameters.iter().any(|&(other, _)| other == "attribute");
    if let Some((handle, destroy)) = new_handle(name) {
        let destroyed =
            destroy.inspect(|destroy| assert_eq!(self::call(destroy, &[handle]), Status::SUCCESS));
        let other_kind = new_handle(if name == "reader" { "executable" } else { "reader" }).unwrap().0;
        let wrong = [UNMAPPED, NOT_AN_ADDRESS, other_kind].into_iter().chain(destroyed.map(|_| handle));
        return wrong.map(|value| (value, true)).chain([(0, false)]).collect();
    }
    match type_name {
        // Nothing can tell that a function is not one.
        _ if type_name.starts_with("Option") => vec![(0, false)],
        // These would wait for ever.
        _ if name == "timeout"
            || call.names[0].starts_with("hsa_signal_group_wait") && name == "operands" =>
        {
            vec![]
        }
        _ => {
            let is_refused = type_name == "u64" && (is_value || name == "result");
            vec![(0, false), (UNMAPPED, is_refused), (NOT_AN_ADDRESS, is_refused), (u64::MAX, is_refused)]
        }
    }
}

#[test]
fn no_bad_argument_crashes_a_call_or_goes_unexplained() {
    let mut log = tempfile::tempfile().unwrap();
    // SAFETY: these only move descriptors that are open. The harness prints a failure through its own capture.
    let original = unsafe { [libc::dup(2), libc::dup2(log.as_raw_fd(), 2)] }[0];
    assert_eq!(call("hsa_signal_create", &[0, 0, 0, words(&[])]), Status::ERROR_NOT_INITIALIZED);
    assert_eq!(call("hsa_init", &[]), Status::SUCCESS);
    let mut accepted = BTreeSet::new();
    for each in calls().filter(|call| call.names != ["hsa_shut_down"]) {
        if let Support::Refused(_) = each.support {
            assert_eq!(call_raw(each, &[]), Status::ERROR);
        }
        for (number, place) in
            [0, 1].into_iter().flat_map(|it| (0..each.parameters.len()).map(move |at| (it, at)))
        {
            for index in 0..bad_values(each, each.parameters[place]).len() {
                let mut arguments: Vec<u64> =
                    each.parameters.iter().map(|&it| good(each, it, number)).collect();
                // It is made last, since a queue's handle is an address, which a new queue may get.
                let (bad, must_fail) = bad_values(each, each.parameters[place])[index];
                arguments[place] = bad;
                if call_raw(each, &arguments) == Status::SUCCESS && must_fail && each.returns_status {
                    accepted.insert((each.names[0], each.parameters[place].0));
                }
            }
        }
    }
    // SAFETY: as above.
    unsafe { libc::dup2(original, 2) };
    let mut printed = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut printed)).unwrap();
    let printed = String::from_utf8_lossy(&printed);
    assert_eq!(printed.lines().find(|line| line.contains("a bug") || line.contains("panicked")), None);
    assert_eq!(accepted, BTreeSet::new());
    let takes_handle = |call: &&Call| call.parameters.iter().any(|&(name, _)| new_handle(name).is_some());
    for each in calls().filter(|call| takes_handle(call) || matches!(call.support, Support::Refused(_))) {
        assert!(printed.contains(&format!("{}: ", each.names[0])), "{} said nothing", each.names[0]);
    }
}

#[test]
fn every_export_of_amds_library_is_in_the_list() {
    let newest = toolchain_folder().join("hsa7/lib/libhsa-runtime64.so.1");
    let library =
        if newest.exists() { newest } else { "/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1".into() };
    let symbols =
        String::from_utf8(output_of(Command::new("nm").args(["-D", "--defined-only"]).arg(library))).unwrap();
    let theirs: Vec<&str> = symbols.split([' ', '@']).filter(|word| word.starts_with("hsa_")).collect();
    let missing: Vec<_> =
        theirs.iter().filter(|name| !calls().any(|call| call.names.contains(name))).collect();
    assert!(theirs.len() > 200 && missing.is_empty(), "{missing:?}");
}

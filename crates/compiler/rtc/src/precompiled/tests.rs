//! Compares what clang gives with precompiled headers and without them.

use std::fs;
use std::path::PathBuf;

use coxa_compile::Cache;
use coxa_isa::Target;
use coxa_testkit::{TempDir, tempdir};

use super::Precompiled;
use super::options::Sorted;
use crate::compile::{BUILT_IN_HEADER, Compilation};
use crate::options::Options;
use crate::{Compiled, Header, Program, Rocm, Toolchain};

/// It uses much of the device API, includes headers again, and gives a warning.
const BROAD: &str = r#"
    #include <hip/hip_runtime.h>
    #include <hip/hip_fp16.h>
    #warning "in the log"
    static __device__ int count = __COUNTER__;
    template <class T> __global__ void mix(T* cells, float4* vectors, half* halves, ptrdiff_t at) {
        assert(at >= 0);
        __syncthreads();
        vectors[at] = vectors[0] * vectors[1] + make_float4(SCALE, warpSize, count++, __ballot(at));
        halves[at] = __hadd(halves[0], __float2half(sqrtf(vectors->y) / __expf(vectors->z)));
        atomicAdd(cells, sin(__shfl_down(cells[threadIdx.x], 1)) * cells[1] + pow(cells[2], 3));
    }"#;

/// Its kernel is named by what the headers define.
const PROBE: &str = "extern \"C\" __global__ void NAME() {}";
const SMALL_RUNTIME: &str = "
    #define PASTE(a, b) a##b
    #if __has_include(<optional.h>)
    #include <optional.h>
    #elif TESTED || PASTE(PAS, TED)
    #define NAME tested
    #else
    #include <hip/name.h>
    #endif
    __attribute__((deprecated)) inline __device__ void old() {}
    #if WARNS
    #warning from the headers
    #endif";

struct Setup {
    folder: TempDir,
    toolchain: Toolchain,
    cache: Cache,
}

impl Setup {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        let cache = Cache::at(Some(folder.path().join("cache")));
        Self { toolchain: Toolchain::find("gfx90a").unwrap(), cache, folder }
    }

    /// With a ROCm whose headers are quick to parse, and can be changed.
    fn small() -> Self {
        let mut setup = Self::new();
        setup.toolchain.rocm = Rocm { root: setup.folder.path().join("rocm") };
        // Empty ones hide the system's.
        let hip = setup.toolchain.include_folder().join("hip");
        fs::create_dir_all(hip.join("amd_detail")).unwrap();
        for line in BUILT_IN_HEADER.lines().filter_map(|line| line.strip_prefix("#include <hip/")) {
            fs::write(hip.join(line.trim_end_matches('>')), "").unwrap();
        }
        setup.write("rocm/include/hip/hip_runtime.h", SMALL_RUNTIME);
        setup.write("rocm/include/hip/name.h", "#define NAME usual");
        setup
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        // Headers are not kept if a file changed in the same tick of the file system's clock.
        std::thread::sleep(std::time::Duration::from_millis(11));
    }

    /// `~` stands for the folder. Clang would otherwise derive an ID from the temporary folder.
    fn options(&self, options: &str) -> Options {
        let expand = |option: &str| option.replace('~', self.folder.path().to_str().unwrap()).into();
        let options: Vec<_> = options.split_whitespace().chain(["-cuid=test"]).map(expand).collect();
        Options::parse(&options, || Target::from_name("gfx90a").unwrap()).unwrap()
    }

    fn compile(&self, program: &Program, options: &str, cache: &Cache) -> Result<Compiled, String> {
        program.compile_with(&self.toolchain, &self.options(options), cache).map_err(|it| it.to_string())
    }

    /// Asserts that the cache makes no difference, and returns whether the headers are taken from it.
    fn compare(&self, program: &Program, options: &str) -> bool {
        let [with, without] = [&self.cache, &Cache::at(None)].map(|it| self.compile(program, options, it));
        let log = |result: &Result<Compiled, String>| result.clone().map(|compiled| compiled.log);
        assert_eq!(log(&with), log(&without), "{options}");
        assert!(with == without, "{options}");
        let options = self.options(options);
        let compilation = Compilation::new(program, &self.toolchain, &options).unwrap();
        Precompiled::find(&compilation, &self.cache).is_some()
    }

    /// The options that each of the stored headers has, after the target.
    fn stored(&self) -> Vec<String> {
        let labels = self.cache.entries().into_iter().map(|entry| entry.label);
        labels
            .filter_map(|it| Some(it.strip_prefix("hiprtc headers gfx90a -cuid=test")?.trim().into()))
            .collect()
    }

    fn largest_file(&self) -> PathBuf {
        let files = crate::rocm::children(self.cache.folder().unwrap());
        files.into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap()
    }
}

fn program(source: &str) -> Program {
    Program { name: "source.hip".into(), source: source.into(), ..Program::default() }
}

fn assert_same_results(setup: &Setup, options: &str) {
    let program = Program { name_expressions: vec!["mix<float>".into()], ..program(BROAD) };
    let parsed = setup.options(&format!("-DSCALE=2 {options}"));
    let compilation = Compilation::new(&program, &setup.toolchain, &parsed).unwrap();
    let find = || Precompiled::find(&compilation, &setup.cache);
    let headers = find().or_else(find).expect(options);
    let [with, without] = [Some(&headers), None].map(|headers| compilation.run(headers).unwrap());
    assert_eq!(with.log, without.log, "{options}");
    assert!(with == without && !headers.is_named_in(&with.log), "{options}");
}

#[test]
fn hips_headers_give_the_same_code_log_and_names() {
    let setup = Setup::new();
    assert_same_results(&setup, "-std=c++14 -ffast-math -DNDEBUG -D__HIP_NO_HALF_OPERATORS__ -Wall");
    assert_same_results(&setup, "--offload-arch=gfx1100 -O1");
}

#[test]
fn macros_and_folders_that_the_headers_cannot_notice_share_them() {
    let setup = Setup::small();
    setup.write("own/own.h", "#define OWN 1");
    let program = program("__device__ int value = BLOCK_SIZE + OWN;");
    assert!(setup.compare(&program, "-DBLOCK_SIZE=1 -DOWN -UOTHER -I~/rocm/include"));
    assert!(setup.compare(&program, "-D BLOCK_SIZE=2 -I ~/own -include own.h"));
    assert_eq!(setup.stored(), [""]);
}

#[test]
fn a_macro_that_the_headers_can_meet_is_part_of_the_key() {
    let setup = Setup::small();
    for options in ["-DTESTED", "-DPASTED", "-DTESTED=BY_WAY -DBY_WAY"] {
        assert!(setup.compare(&program(PROBE), options));
    }
    assert!(setup.stored().contains(&"-DTESTED=BY_WAY -DBY_WAY".into()));
}

#[test]
fn values_that_a_macro_has_only_once_get_no_headers_of_their_own() {
    let setup = Setup::small();
    for value in 1..5 {
        setup.compile(&program(PROBE), &format!("-DTESTED={value}"), &setup.cache).unwrap();
    }
    let is_headers =
        |entry: &&coxa_compile::Listing| entry.label.starts_with("hiprtc headers") && entry.bytes > 50_000;
    assert_eq!(setup.cache.entries().iter().filter(is_headers).count(), 2);
}

#[test]
fn a_file_that_would_stand_in_for_a_header_is_used() {
    let setup = Setup::small();
    setup.write("shadow/hip/name.h", "#define NAME shadow");
    setup.write("optional/optional.h", "#define NAME optional");
    for options in ["-I~/shadow", "-idirafter ~/optional"] {
        assert!(!setup.compare(&program(PROBE), options));
    }
    for name in ["hip/name.h".into(), setup.folder.path().join("rocm/include/hip/name.h")] {
        let headers = vec![Header { name, text: "#define NAME given".into() }];
        assert!(!setup.compare(&Program { headers, ..program(PROBE) }, ""));
    }
}

#[test]
fn errors_and_warnings_are_the_same() {
    let setup = Setup::small();
    assert!(setup.compare(&program("__global__ void f() { old(); int x = LONG; }"), "-DFIRST -DLONG=1e99"));
    assert!(setup.compare(&program("typedef float clock_t;"), ""));
    for options in ["-DWARNS", "-DTWICE=1 -DTWICE=2"] {
        assert!(!setup.compare(&program(PROBE), options));
    }
}

#[test]
fn changed_headers_and_damaged_entries_are_compiled_again() {
    let setup = Setup::small();
    assert!(setup.compare(&program(PROBE), ""));
    setup.write("rocm/include/hip/name.h", "#define NAME other");
    assert!(setup.compare(&program(PROBE), ""));
    setup.write("rocm/include/optional.h", "#define NAME optional");
    assert!(setup.compare(&program(PROBE), "-DSECOND"));

    let file = setup.largest_file();
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, bytes).unwrap();
    assert!(setup.stored().is_empty());
    assert!(setup.compare(&program(PROBE), "-DTHIRD"));
    assert_eq!(setup.stored(), [""]);
}

#[test]
fn unknown_options_are_declined() {
    let is_sorted =
        |options: &str| Sorted::new(&Vec::from_iter(options.split(' ').map(Into::into))).is_some();
    for options in
        ["-imacros a.h", "-Xclang -ast-dump", "-Wp,-DA", "@file", "-g", "-O0", "-fgpu-rdc", "-I-", "-D", "-E"]
    {
        assert!(!is_sorted(options), "{options}");
    }
    assert!(is_sorted(
        "-O3 -std=c++14 -mcumode -mllvm -amdgpu-early-inline-all -fno-slp-vectorize -Wno-everything"
    ));
}

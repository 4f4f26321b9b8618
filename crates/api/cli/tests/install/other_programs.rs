//! Programs that have nothing to do with HIP work under `coxa run` as they do without it.

use std::process::Command;

use coxa_testkit::{Build, Coxa, build_c, tempdir};

/// It prints its version when it is run.
const I386_PROGRAM: &str = "/lib32/libc.so.6";

#[test]
fn valgrind_sees_a_heap_overflow() {
    let folder = tempdir().unwrap();
    let source = "void* malloc(unsigned long); int main() { volatile char* p = malloc(8); p[8] = 1; }";
    let program = build_c("cc", folder.path().join("overflow"), source, &["-w"]);
    let outcome = Coxa::run("valgrind").arg(program).finish();
    outcome
        .assert_succeeded()
        .assert_stderr_has("Invalid write of size 1")
        .assert_stderr_has("1 errors from");
}

#[test]
fn valgrinds_heap_profilers_run() {
    for tool in ["massif", "dhat"] {
        let options = [format!("--tool={tool}"), format!("--{tool}-out-file=/dev/null")];
        Coxa::run("valgrind").args(options).arg("true").finish().assert_succeeded();
    }
}

#[test]
fn valgrind_runs_a_hip_program() {
    let source = "#include \"check.h\"\nint main() { runtime_works(\"\"); return pass(\"\"); }";
    let program = Build::source(source).executable();
    let run = Coxa::run("valgrind").args(["--quiet", "--error-exitcode=9", "--leak-check=full"]).arg(program);
    run.finish().assert_passed().assert_no_diagnosis();
}

#[test]
fn a_32_bit_child_gets_no_complaint_from_the_loader() {
    if Command::new(I386_PROGRAM).output().is_err_and(|error| error.raw_os_error() == Some(libc::ENOEXEC)) {
        return eprintln!("skipped: this kernel runs no 32-bit programs");
    }
    let folder = tempdir().unwrap();
    let spaced = || Coxa::shell(I386_PROGRAM).env("XDG_DATA_HOME", folder.path().join("my data"));
    for run in [Coxa::shell(I386_PROGRAM), Coxa::shell(I386_PROGRAM).env("COXA_HSA", "1"), spaced()] {
        run.finish().assert_succeeded().assert_stdout_has("GNU C Library").assert_no_diagnosis();
    }
}

#[test]
fn the_c_library_prints_its_version() {
    Coxa::run("/lib/x86_64-linux-gnu/libc.so.6").finish().assert_succeeded().assert_no_diagnosis();
}

#[test]
fn a_child_that_uses_musl_runs() {
    let folder = tempdir().unwrap();
    let source = "#include <stdio.h>\nint main() { return !fopen(\"/dev/null\", \"r\"); }";
    let program = build_c("musl-gcc", folder.path().join("musl"), source, &[]);
    Coxa::run(program).finish().assert_succeeded().assert_no_diagnosis();
}

/// The program itself reaches the library's variable, so nothing in the library says that it must be static.
#[test]
fn a_program_whose_libraries_need_much_thread_storage_starts_once_with_its_arguments() {
    let folder = tempdir().unwrap();
    let library = "#include <stdio.h>
        __thread char big[1 << 20];
        __attribute__((constructor)) static void start() { puts(\"start\"); fflush(stdout); }";
    build_c("cc", folder.path().join("libbig.so"), library, &["-shared", "-fPIC"]);
    let source = "#include <stdio.h>
        extern __thread char big[];
        int main(int count, char** words) { while (--count) printf(\"[%s]\", *++words); return big[5]; }";
    let program =
        build_c("cc", folder.path().join("program"), source, &["-L.", "-lbig", "-Wl,-rpath,$ORIGIN"]);
    let with_own_tunables = Coxa::run("env").arg("GLIBC_TUNABLES=glibc.malloc.check=0").arg(&program);
    for run in
        [Coxa::run(&program), with_own_tunables, Coxa::run("/lib64/ld-linux-x86-64.so.2").arg(&program)]
    {
        let outcome = run.args(["a b", "", "c"]).finish();
        assert_eq!(outcome.assert_succeeded().assert_no_diagnosis().stdout, "start\n[a b][][c]");
    }
}

#[test]
fn thread_sanitizer_finds_a_race() {
    let folder = tempdir().unwrap();
    let source = "#include <pthread.h>
        #include <unistd.h>
        int shared;
        void* set(void* none) { shared = 1; return none; }
        int main() { pthread_t it; pthread_create(&it, 0, set, 0); usleep(1e5); shared = 2; pthread_join(it, 0); }";
    let program = build_c("cc", folder.path().join("race"), source, &["-fsanitize=thread", "-pthread"]);
    // An older sanitizer cannot start where addresses are as random as a newer kernel makes them.
    Coxa::run("setarch").arg("-R").arg(program).finish().assert_stderr_has("ThreadSanitizer: data race");
}

#[test]
fn a_thread_keeps_its_small_stack() {
    let folder = tempdir().unwrap();
    let source = "#include <pthread.h>
        void* fill(void* none) { volatile char bytes[16 << 10]; bytes[0] = 1; return none; }
        int main() {
            pthread_t it;
            pthread_attr_t small;
            pthread_attr_init(&small), pthread_attr_setstacksize(&small, 32 << 10);
            return pthread_create(&it, &small, fill, 0) || pthread_join(it, 0);
        }";
    let program = build_c("cc", folder.path().join("small"), source, &["-pthread"]);
    Coxa::run(program).finish().assert_succeeded();
}

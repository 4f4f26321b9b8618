//! Compares this crate's declarations with AMD's headers for HIP 5, 6 and 7, by having clang check assertions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use coxa_runtime::ErrorCode;
use coxa_testkit::{llvm_tool, output_of, tempdir, toolchain_folder};

use crate::ENTRIES;

pub struct Numbers<'a> {
    /// Empty for every version that has the name.
    pub versions: &'a [u8],
    pub values: &'a [(&'a str, i64)],
}

/// The parts of a declaration in `c_structs!`.
pub struct Layout<'a> {
    pub c_names: &'a [&'a str],
    /// Empty for every version that has the name.
    pub versions: &'a [u8],
    pub prefixes: &'a [&'a str],
    pub bytes: usize,
    pub fields: &'a [Field<'a>],
}

pub struct Field<'a> {
    pub name: &'a str,
    /// Empty if the C member has the field's name.
    pub members: &'a [&'a str],
    pub offset: usize,
    pub bytes: usize,
}

/// `compare(..., MEMBERS(...), ...)` holds if a structure has at least one of the members, and all that it has
/// are where they should be. `FOLD` makes a constant of a macro that casts a number to a pointer.
const HELPERS: &str = "
#define FOLD(value) (__builtin_constant_p((long long)(value)) ? (long long)(value) : (long long)(value))
enum Found { ABSENT, SAME, DIFFERENT };
#define MEMBERS(Type, first, last, start, bytes) []<class T = Type>() { \\
    if constexpr (!requires(T value) { value.first; value.last; }) return ABSENT; \\
    else return __builtin_offsetof(T, first) == start && \\
        __builtin_offsetof(T, last) + sizeof(((T*)0)->last) == start + bytes ? SAME : DIFFERENT; }()
template <class... All> constexpr bool compare(All... found) {
    return ((found == SAME) || ...) && ((found != DIFFERENT) && ...);
}
template <size_t... Ours, class Result, class... Theirs> constexpr bool starts(Result (*)(Theirs...)) {
    size_t ours[] = {Ours..., 0}, theirs[] = {sizeof(Theirs)..., 0};
    for (size_t i = 0; i < sizeof...(Ours); i++) if (ours[i] != theirs[i]) return false;
    return true;
}
";

/// What one version's headers declare for C, which has no overloads.
struct Headers {
    version: u8,
    declarations: String,
    /// HIP's own `#define`s.
    macros: String,
    /// Every identifier in both, by its [`spelling`].
    identifiers: BTreeMap<String, BTreeSet<String>>,
}

/// HIP 7's are there only while Debian has them.
static HEADERS: LazyLock<Vec<Headers>> = LazyLock::new(|| {
    let [six, seven] = ["rocm6/include", "rocm7/include"].map(|folder| toolchain_folder().join(folder));
    let seven = seven.exists().then(|| Headers::read(7, seven));
    [Headers::read(5, "/usr/include".into()), Headers::read(6, six)].into_iter().chain(seven).collect()
});

/// What `max_size` and `maxSize` have in common.
fn spelling(name: &str) -> String {
    name.trim_start_matches("r#").replace('_', "").to_lowercase()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

impl Headers {
    fn read(version: u8, include: PathBuf) -> Self {
        let header = include.join("hip/hip_runtime_api.h");
        assert!(header.exists(), "{} is missing; scripts/hip-toolchain installs it", header.display());
        let mut clang = llvm_tool("clang");
        clang.args(["-E", "-P", "-dD", "-x", "c", "-D__HIP_PLATFORM_AMD__", "-I"]).arg(&include);
        clang.arg("-include").arg(header).arg(include.join("hip/hiprtc.h"));
        let output = String::from_utf8(output_of(&mut clang)).unwrap();
        let lines = |keep: fn(&&str) -> bool| output.lines().filter(keep).collect::<Vec<_>>().join("\n");
        // These two are C's alone.
        let declarations =
            lines(|line| !line.starts_with('#')).replace("typedef int wchar_t;", "").replace("_Bool", "bool");
        let macros = lines(|line| line.starts_with("#define hip") || line.starts_with("#define HIP"));
        let mut identifiers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for word in words(&declarations).chain(words(&macros)) {
            identifiers.entry(spelling(word)).or_default().insert(word.to_owned());
        }
        Self { version, declarations, macros, identifiers }
    }

    fn spelled_like(&self, name: &str) -> impl Iterator<Item = &str> {
        self.identifiers.get(&spelling(name)).into_iter().flatten().map(String::as_str)
    }

    /// Whether to compare a declaration. A version that it lists is always compared, and fails if it lacks the name.
    fn applies(&self, name: &str, versions: &[u8]) -> bool {
        let has_name = || self.spelled_like(name).any(|found| found == name);
        match versions {
            [] => has_name(),
            listed => listed.contains(&self.version) && (!self.is_early() || has_name()),
        }
    }

    /// The HIP 6.2 that `scripts/hip-toolchain` falls back on lacks some of HIP 6's names.
    fn is_early(&self) -> bool {
        self.version == 6 && self.macros.contains("#define HIP_VERSION_MINOR 2")
    }

    fn assert_compiles(&self, assertions: &str) {
        let folder = tempdir().unwrap();
        let source = folder.path().join(format!("hip{}.cpp", self.version));
        std::fs::write(&source, [&self.declarations, HELPERS, assertions].join("\n")).unwrap();
        output_of(
            llvm_tool("clang").args(["-std=c++20", "-fsyntax-only", "-w", "-ferror-limit=0"]).arg(source),
        );
    }

    fn layout_assertions(&self, c_name: &str, layout: &Layout<'_>) -> String {
        let mut text = String::new();
        if layout.prefixes.is_empty() {
            writeln!(text, "static_assert(sizeof({c_name}) == {});", layout.bytes).unwrap();
            for field in layout.fields {
                text += &self.field_assertion(c_name, "", "0", field);
            }
        }
        for prefix in layout.prefixes {
            let first = format!("{prefix}{}", layout.fields[0].name);
            let first = self.spelled_like(&first).next().unwrap_or(&first);
            let base = format!("__builtin_offsetof({c_name}, {first})");
            for field in layout.fields {
                text += &self.field_assertion(c_name, prefix, &base, field);
            }
        }
        text
    }

    fn field_assertion(&self, c_name: &str, prefix: &str, base: &str, field: &Field<'_>) -> String {
        let Field { name, offset, bytes, .. } = field;
        let members: Vec<&str> = match field.members {
            [] => self.spelled_like(&format!("{prefix}{name}")).collect(),
            named => named.to_vec(),
        };
        let comparison = |member: &str| {
            let (first, last) = member.split_once("..").unwrap_or((member, member));
            format!("MEMBERS({c_name}, {first}, {last}, {base} + {offset}, {bytes})")
        };
        let comparisons: Vec<String> = members.into_iter().map(comparison).collect();
        format!("static_assert(compare({}), \"{c_name}: {prefix}{name}\");\n", comparisons.join(", "))
    }
}

fn has_all_headers() -> bool {
    HEADERS.iter().any(|headers| headers.version == 7) && !HEADERS.iter().any(Headers::is_early)
}

fn assert_known(name: &str, versions: &[u8]) {
    let may_have = |headers: &Headers| headers.applies(name, versions);
    assert!(HEADERS.iter().any(may_have) || !has_all_headers(), "no HIP version has {name}");
}

pub fn check_numbers(groups: &[Numbers<'_>]) {
    for headers in &*HEADERS {
        let mut text = format!("{}\n", headers.macros);
        for Numbers { versions, values } in groups {
            for (name, value) in *values {
                assert_known(name, versions);
                if headers.applies(name, versions) {
                    writeln!(text, "static_assert(FOLD({name}) == {value});").unwrap();
                }
            }
        }
        headers.assert_compiles(&text);
    }
}

pub fn check_layouts(layouts: &[Layout<'_>]) {
    for headers in &*HEADERS {
        let mut text = String::new();
        for layout in layouts {
            for c_name in layout.c_names {
                assert_known(c_name, layout.versions);
                if headers.applies(c_name, layout.versions) {
                    text += &headers.layout_assertions(c_name, layout);
                }
            }
        }
        headers.assert_compiles(&text);
    }
}

/// Checks that a structure has these one-bit fields in this order. C++ has no way to ask for their offsets.
pub fn check_bit_fields(c_name: &str, names: &[&str]) {
    let ours: Vec<&str> = names.iter().flat_map(|&name| ["unsigned", name, "1"]).collect();
    for headers in &*HEADERS {
        let before_name = headers.declarations.split_once(&format!("}} {c_name};")).unwrap().0;
        let body = before_name.rsplit_once('{').unwrap().1;
        assert_eq!(ours, words(body).collect::<Vec<_>>(), "HIP {}", headers.version);
    }
}

#[test]
fn error_codes_have_the_numbers_of_the_headers() {
    // HIP 6 has all but this one, which is newer than any of the headers.
    let known = ErrorCode::ALL.iter().filter(|&&code| code != ErrorCode::InvalidClusterSize);
    let values: Vec<(&str, i64)> = known.map(|&code| (code.name(), code as i64)).collect();
    check_numbers(&[Numbers { versions: &[], values: &values }, Numbers { versions: &[6], values: &values }]);
}

#[test]
fn parameters_have_the_sizes_that_the_headers_give_them() {
    for (headers, min_calls) in HEADERS.iter().zip([300, 350, 400]) {
        let mut text = String::new();
        for entry in &ENTRIES {
            // HIP 6's header gives this one the parameters of another call.
            let is_misdeclared = headers.version == 6 && entry.name == "hipDeviceGetTexture1DLinearMaxWidth";
            if !is_misdeclared && headers.declarations.contains(&format!(" {}(", entry.name)) {
                // A call may leave off the last parameters, if it has no use for them.
                let sizes: Vec<String> =
                    entry.parameters.iter().map(|parameter| parameter.bytes.to_string()).collect();
                writeln!(text, "static_assert(starts<{}>({}));", sizes.join(", "), entry.name).unwrap();
            }
        }
        assert!(text.lines().count() > min_calls, "HIP {}", headers.version);
        headers.assert_compiles(&text);
    }
}

#[test]
#[should_panic(expected = "static assertion failed")]
fn a_wrong_number_is_noticed() {
    check_numbers(&[Numbers { versions: &[], values: &[("hipStreamPerThread", 1)] }]);
}

#[test]
#[should_panic(expected = "hipMemLocation: id")]
fn a_field_of_the_wrong_size_is_noticed() {
    let fields = &[Field { name: "id", members: &[], offset: 4, bytes: 2 }];
    check_layouts(&[Layout { c_names: &["hipMemLocation"], versions: &[], prefixes: &[], bytes: 8, fields }]);
}

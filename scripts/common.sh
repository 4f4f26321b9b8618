# shellcheck shell=bash
# Shared by the scripts in this folder. Sourcing it moves to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
toolchain=$(realpath -m "${HIP_TOOLCHAIN:-$HOME/.cache/hip-toolchain}")
target_folder=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export toolchain target_folder

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2 && exit 1; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

is_installed() { [[ $(dpkg-query -Wf '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

update_package_lists() {
    [[ -z ${package_lists_are_fresh:-} ]] || return 0
    command -v apt-get >/dev/null || die "this needs Debian or Ubuntu; docs/install.md covers other systems"
    # One unreachable third-party source should not stop the rest.
    as_root apt-get update -qq || say "Some package lists could not be updated"
    package_lists_are_fresh=1
}

is_installable() {
    is_installed "$1" || { update_package_lists && apt-get install --simulate -qq "$1" &>/dev/null; }
}

# Installs those of the named system packages that are missing, and says so.
need_packages() {
    local package missing=()
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    say "Installing system packages: ${missing[*]}"
    update_package_lists
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Prints $DEBIAN_MIRROR, else the mirror that this machine uses, else Debian's own.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands this
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    echo "${mirror:-http://deb.debian.org/debian}"
}

# usage: unpack_from_debian SUITES FOLDER PACKAGE...
# Unpacks packages from the first of some Debian releases that has them all, or fails. Nothing is installed, and the
# system's sources do not change.
unpack_from_debian() (
    suites=$1 folder=$2
    shift 2
    need_packages debian-archive-keyring || exit
    mirror=$(debian_mirror)
    state=$(mktemp -d) || exit
    trap 'rm -rf "$state"' EXIT
    mkdir -p "$state/lists/partial" "$folder" && cd "$state" || exit
    apt=(apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$state/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$state"
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
    for suite in $suites; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
        if "${apt[@]}" update && "${apt[@]}" download --print-uris "$@" &>/dev/null; then
            say "Unpacking from Debian $suite: $*"
            "${apt[@]}" download "$@" || exit
            for package in *.deb; do dpkg-deb --extract "$package" "$folder" || exit; done
            exit 0
        fi
    done
    say "Not to be had from Debian (tried: $suites): $*"
    exit 1
)

# The releases in which to look for a version of ROCm, which passes from each to the next and is then dropped.
# shellcheck disable=SC2034 # other scripts use it
rocm_suites=${HIP_SUITE:-testing unstable experimental stable}

# usage: python_environment FOLDER REQUIREMENT...
# Makes a virtual environment, unless FOLDER already has one with these requirements.
python_environment() {
    local folder=$1
    shift
    [[ $(cat "$folder/requirements" 2>/dev/null) != "$*" ]] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    say "Installing Python packages into $folder: $*"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$folder/requirements"
}

# Leaves in $test_python the Python for tests/packaging. The distribution's is the one that the docs' recipe uses.
need_test_python() {
    need_packages python3-venv
    PATH=/usr/bin:$PATH python_environment "$toolchain/pytest" pytest==9.0.2 pytest-xdist==3.8.0 pyyaml==6.0.3
    # shellcheck disable=SC2034 # other scripts use it
    test_python=$toolchain/pytest/bin/python
}

# Coxa compiles kernels with any LLVM from 19 on. Takes the one on this machine, else the newest on offer.
need_llvm() {
    local version
    for version in {24..19}; do
        command -v "clang-$version" >/dev/null && command -v "ld.lld-$version" >/dev/null && return 0
    done
    for version in {22..19}; do
        if is_installable "clang-$version"; then
            need_packages "clang-$version" "lld-$version" "llvm-$version"
            return
        fi
    done
    say "This system offers no LLVM 19 or later, so Coxa will interpret kernels"
}

need_installers() { python_environment "$toolchain/installers" py-rattler==0.28.0 wheel==0.48.0; }

# usage: unpack_wheel FOLDER REQUIREMENT PATTERN...
# Unpacks the files that match from a wheel on PyPI, whatever Python this machine has.
unpack_wheel() {
    local download
    need_packages unzip
    need_installers
    say "Unpacking from PyPI: $2"
    mkdir -p "$1"
    download=$(mktemp -d "$1/download.XXXXXX")
    "$toolchain/installers/bin/pip" download --quiet --disable-pip-version-check --no-deps --dest "$download" \
        --only-binary :all: --python-version 3.11 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 "$2"
    unzip -qo "$download"/*.whl "${@:3}" -d "$1"
    rm -r "$download"
}

# usage: conda_environment FOLDER [--no-deps] PACKAGE...
# Installs packages of conda-forge, unless FOLDER has these already.
conda_environment() {
    local folder=$1
    shift
    [[ $(cat "$folder/requirements" 2>/dev/null) != "$*" ]] || return 0
    need_installers
    say "Installing from conda-forge into $folder: $*"
    "$toolchain/installers/bin/python" scripts/conda-install "$folder" "$@"
    echo "$*" >"$folder/requirements"
}

# The headers of rocPRIM that go with hipcc6, under $toolchain/rocprim/usr/include.
need_rocprim() {
    [[ ! -d $toolchain/rocprim ]] || return 0
    unpack_from_debian "$rocm_suites" "$toolchain/rocprim.new" 'librocprim-dev=6.4.*'
    mv "$toolchain/rocprim.new" "$toolchain/rocprim"
}

# Leaves in $llama_model the path of a small f16 model for llama.cpp.
need_llama_model() {
    local python=$toolchain/clients/gguf
    llama_model=$toolchain/clients/smollm2-135m-f16.gguf
    [[ ! -f $llama_model ]] || return 0
    python_environment "$python" gguf==0.19.0 huggingface_hub==2.8.0 safetensors==0.8.0 ml_dtypes==0.7.0
    "$python/bin/python" tests/clients/llama_model.py "$llama_model.new"
    mv "$llama_model.new" "$llama_model"
}

# Leaves the path of the command in $COXA, after making a release build unless it is set already.
need_coxa() {
    if [[ -z ${COXA:-} ]]; then
        say "Building Coxa"
        cargo build --release
        COXA=$target_folder/release/coxa
    fi
    export COXA
}

# usage: run_each FUNCTION NAME...
# Calls the function with each name, going on after a failure, and fails at the end if any did.
run_each() {
    local name failed=()
    for name in "${@:2}"; do
        say "$name"
        # In a condition, `set -e` would be off inside the function.
        set +e
        (set -e && "$1" "$name")
        # shellcheck disable=SC2181
        (($? == 0)) || failed+=("$name")
        set -e
    done
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
    say "All passed, in $SECONDS seconds"
}

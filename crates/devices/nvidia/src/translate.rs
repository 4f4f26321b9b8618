//! The way from a kernel in a code object to PTX. It needs no GPU.

use std::sync::Arc;
use std::time::{Duration, Instant};

use coxa_codegen::gpu::ptx::{self, Layout, Options, STACK_OVERFLOW};
use coxa_compile::translating;
use coxa_compile::{Cache, Compiler, Key, Output};
use coxa_ir::analysis::Pointers;
use coxa_ir::{Function, Signature, passes, threads};
use coxa_object::CodeObject;
use coxa_runtime::{Result, error};

/// The least GPU whose threads can wait for each other.
pub const MIN_CAPABILITY: u32 = 70;

/// The GPU sets a stack aside for every thread that it can hold, so an unscaled one gets no more than this.
const MAX_SCALED_STACK_BYTES: u32 = 64 << 10;

pub struct Translator {
    pub cache: Cache,
    /// Told of each compilation when it ends: the kernel's name and the time it took.
    pub compiled: fn(&str, Duration),
}

pub struct Source {
    function: Function,
    key: Key,
    pub symbol: String,
    /// The offsets of the arguments for whose alignment code is specialised.
    pub bases: Vec<u32>,
    /// Code is specialised for launches that keep these apart.
    pub pointers: Pointers,
}

impl Source {
    /// `digest` stands for the code object.
    pub fn new(object: &CodeObject, digest: Key, kernel: usize) -> Result<Arc<Self>> {
        let translate = || {
            let lifted = coxa_lift::lift(object, kernel);
            let mut function = lifted.map_err(|error| error.to_string())?;
            passes::optimize(&mut function);
            Ok((Pointers::of(&function), function))
        };
        let (pointers, function) = translating(translate)
            .and_then(|lifted| lifted)
            .map_err(|failure| error!(InvalidImage, "the kernel {failure}"))?;
        let (symbol, bases) = (ptx::symbol(&function.signature.name), threads::base_arguments(&function));
        Ok(Arc::new(Self { function, key: Key::of((digest, kernel)), symbol, bases, pointers }))
    }

    pub fn signature(&self) -> &Signature {
        &self.function.signature
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    /// For any launch whose stack is this.
    pub fn generic_options(&self, stack_bytes: u32) -> Options {
        let signature = self.signature();
        let with_factor = |factor: u32| coxa_ir::scratch_bytes(signature.scratch_bytes, factor, stack_bytes);
        let scratch_bytes =
            with_factor(signature.stack_factor()).min(with_factor(1).max(MAX_SCALED_STACK_BYTES));
        Options { block: None, dynamic_lds: true, scratch_bytes, ..Options::default() }
    }

    /// A clause that follows the kernel's name.
    pub fn describe_trap(&self, index: u32) -> &str {
        match self.function.traps.get(index as usize) {
            Some(trap) => &trap.message,
            None if index == STACK_OVERFLOW => {
                "went past the end of its stack; hipLimitStackSize may be too small"
            }
            None => "stopped itself",
        }
    }

    pub fn ptx(
        &self,
        translator: &Translator,
        options: &Options,
        capability: u32,
    ) -> Result<(String, Layout)> {
        let flags = ptx::compiler_flags(self.signature(), capability);
        let key = Key::of((self.key, options, &flags));
        let label = format!(
            "{} (PTX, {})",
            self.name(),
            options.block.map_or("any block".into(), |[x, y, z]| format!("block {x}x{y}x{z}"))
        );
        if let Some(found) = translator.cache.get(key, &label).and_then(with_layout) {
            return Ok(found);
        }
        let started = Instant::now();
        let failed = |cause| error!(LaunchFailure, "the kernel could not be compiled: {cause}");
        let compiler = Compiler::find().map_err(failed)?;
        let module = translating(|| ptx::emit(&self.function, &self.symbol, options))
            .map_err(|failure| error!(Unknown, "the kernel {failure}"))?;
        let ptx = compiler
            .compile(&module.text, Output::Assembly, &flags.each_ref().map(String::as_str))
            .map_err(failed)?;
        let Layout { items, threads } = module.layout;
        let ptx = format!("// {items} {threads}\n{}", String::from_utf8_lossy(&ptx));
        translator.cache.put(key, &label, ptx.as_bytes());
        (translator.compiled)(self.name(), started.elapsed());
        Ok((ptx, module.layout))
    }
}

/// The layout is in a comment on the first line.
fn with_layout(entry: Vec<u8>) -> Option<(String, Layout)> {
    let ptx = String::from_utf8(entry).ok()?;
    let (items, threads) = ptx.lines().next()?.strip_prefix("// ")?.split_once(' ')?;
    let layout = Layout { items: items.parse().ok()?, threads: threads.parse().ok()? };
    Some((ptx, layout))
}

/// A module with the kernel at this index, for any launch on any GPU.
pub fn emit_ptx(object: &CodeObject, kernel: usize) -> Result<String> {
    const USUAL_STACK_BYTES: u32 = 1024;
    let (source, translator) = (
        Source::new(object, Key::of(()), kernel)?,
        Translator { cache: Cache::at(None), compiled: |_, _| () },
    );
    Ok(source.ptx(&translator, &source.generic_options(USUAL_STACK_BYTES), MIN_CAPABILITY)?.0)
}

/// Fails unless there is an LLVM that writes PTX.
pub fn check_compiler() -> Result<()> {
    let fix = "install LLVM 19 or later with its NVPTX target, as `apt install llvm-19` does";
    let compiler = Compiler::find()
        .map_err(|cause| error!(NoDevice, "kernels cannot be compiled for the GPU: {cause}"))?;
    let (cache, key) =
        (Cache::from_environment(), Key::of(("writes PTX", compiler.path(), compiler.major())));
    if cache.get(key, "").is_none() {
        let ptx = compiler.compile("target triple = \"nvptx64-nvidia-cuda\"\n", Output::Assembly, &[]);
        cache.put(
            key,
            &format!("that {compiler} writes PTX"),
            &ptx.map_err(|cause| error!(NoDevice, "{cause}; {fix}"))?,
        );
    }
    Ok(())
}

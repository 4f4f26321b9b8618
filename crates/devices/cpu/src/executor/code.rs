//! A kernel in a form that can run.

use coxa_compile::cpu::{Metadata, RESUME_SYMBOL};
use coxa_compile::{Entry, Error, Result};
use coxa_host::{StandardFloats, catch_panic};
use coxa_ir::Function;
use coxa_workgroup::ResumeFn;

use crate::interpreter::Interpreter;
use crate::loader::LoadedObject;

/// For what compiled code calls, and for signal handlers.
const SPARE_STACK_BYTES: usize = 256 << 10;

pub struct KernelCode {
    pub metadata: Metadata,
    pub body: Body,
}

pub enum Body {
    Interpreted(Interpreter),
    Compiled { resume: ResumeFn, object: LoadedObject },
}

impl KernelCode {
    /// `function` is from [`Translation::for_interpreter`](coxa_compile::Translation::for_interpreter).
    pub fn interpreted(function: &Function) -> Result<Self> {
        let _floats = StandardFloats::enter();
        let interpreter = catch_panic(|| Interpreter::new(function)).map_err(Error::Internal)?;
        let metadata = Metadata::new(function, interpreter.layout().clone());
        Ok(Self { metadata, body: Body::Interpreted(interpreter) })
    }

    pub fn load(entry: Entry<Metadata>) -> Result<Self> {
        let object =
            LoadedObject::load(&entry.code, &entry.label).map_err(|error| Error::Llvm(error.to_string()))?;
        let address = object.address_of(RESUME_SYMBOL);
        let address = address.ok_or_else(|| Error::Llvm("the compiler's output lacks the kernel".into()))?;
        // SAFETY: the code generator defines this symbol as a `ResumeFn`.
        let resume = unsafe { std::mem::transmute::<usize, ResumeFn>(address) };
        Ok(Self { metadata: entry.metadata, body: Body::Compiled { resume, object } })
    }

    /// Runs `work`, which calls this code, on a stack with room for it. LLVM gives each value of a very large kernel a
    /// stack slot of its own, so a frame can be many megabytes.
    pub fn with_stack<T>(&self, work: impl FnOnce() -> T) -> T {
        let Body::Compiled { object, .. } = &self.body else { return work() };
        let needed = object.stack_bytes() + SPARE_STACK_BYTES;
        stacker::maybe_grow(needed, needed + SPARE_STACK_BYTES, work)
    }
}

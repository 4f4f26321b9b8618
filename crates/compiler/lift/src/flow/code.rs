//! Reads one kernel's instructions from its code object, and names their addresses.

use coxa_isa::{Decoder, Instruction, Operation};
use coxa_object::{CodeObject, Kernel, Symbol};
use rustc_hash::FxHashSet;

use crate::{LiftError, Problem};

#[derive(Clone, Copy)]
pub(crate) struct CodeReader<'o> {
    /// The kernel's own, or another that it calls into.
    pub object: &'o CodeObject,
    pub kernel: &'o Kernel,
    pub decoder: Decoder,
    pub lanes: u32,
}

impl<'o> CodeReader<'o> {
    pub fn new(object: &'o CodeObject, kernel_index: usize) -> Result<Self, LiftError> {
        let kernel = object.kernels().get(kernel_index).ok_or(LiftError::NoSuchKernel(kernel_index))?;
        u32::try_from(kernel.entry).map_err(|_| LiftError::TooFar)?;
        let wave_size = kernel.wave_size(object.target());
        Ok(Self {
            object,
            kernel,
            decoder: Decoder::new(object.target(), wave_size),
            lanes: wave_size.lanes(),
        })
    }

    /// The instruction at an address, or a clause that says why there is none.
    pub fn fetch(&self, address: u32) -> Result<Instruction, String> {
        let bytes = self.object.code_at(address.into()).filter(|bytes| !bytes.is_empty());
        let instruction = self.decoder.decode(bytes.ok_or("execution runs past the end of the code")?);
        match instruction.map_err(|error| error.to_string())? {
            padding if padding.operation == Operation::s_code_end => {
                Err("execution runs into `s_code_end`".into())
            }
            instruction => Ok(instruction),
        }
    }

    pub fn contains(&self, address: u32) -> bool {
        address.is_multiple_of(4)
            && self.object.code_at(address.into()).is_some_and(|bytes| !bytes.is_empty())
    }

    pub fn is_function(&self, address: u32) -> bool {
        self.function_at(address).is_some()
    }

    pub fn function_at(&self, address: u32) -> Option<&'o Symbol> {
        self.last_function_before(u64::from(address) + 1).filter(|it| it.address == u64::from(address))
    }

    /// The kernel, if it is in this object.
    fn own_kernel(&self) -> Option<&'o Kernel> {
        self.object.kernels().as_ptr_range().contains(&std::ptr::from_ref(self.kernel)).then_some(self.kernel)
    }

    fn last_function_before(&self, address: u64) -> Option<&'o Symbol> {
        let functions = self.object.functions();
        functions[..functions.partition_point(|function| function.address < address)].last()
    }

    /// Whether the kernel's symbol, or a function's, ends just before this address.
    pub fn ends_symbol(&self, address: u32) -> bool {
        let address = u64::from(address);
        let function = self.last_function_before(address);
        self.own_kernel().is_some_and(|kernel| address.wrapping_sub(kernel.entry) == kernel.code_size)
            || function.is_some_and(|function| address - function.address == function.size)
    }

    /// Where a pointer may lead: to a function that has a symbol, or whose address is in the object's data.
    pub fn function_starts(&self) -> impl Iterator<Item = u32> {
        let named = self.object.functions().iter().filter_map(|function| function.address.try_into().ok());
        named.chain(self.stored_addresses())
    }

    /// The addresses of code that are in the object's data.
    pub fn stored_addresses(&self) -> impl Iterator<Item = u32> {
        let object = self.object;
        let stored = object
            .relative_relocations()
            .filter_map(|place| object.relocated_pointer(place)?.try_into().ok());
        // GCC keeps a table of its kernels, which nothing can call.
        let kernels: FxHashSet<u64> = object.kernels().iter().map(|kernel| kernel.entry).collect();
        stored.filter(move |&address| self.contains(address) && !kernels.contains(&address.into()))
    }

    /// `clause` follows the instruction's text.
    pub fn problem_with(&self, instruction: &Instruction, address: u32, clause: &str) -> Problem {
        self.problem(address, format!("`{}` {clause}", self.decoder.print(instruction)))
    }

    pub fn problem(&self, address: u32, reason: String) -> Problem {
        Problem { address, location: self.location(address), reason }
    }

    /// Names an address by the kernel or function that holds it.
    pub fn location(&self, address: u32) -> String {
        let address = u64::from(address);
        let function = self.last_function_before(address + 1);
        let symbols = function.map(|function| (function.address, &function.name));
        let symbols = symbols.into_iter().chain(self.own_kernel().map(|kernel| (kernel.entry, &kernel.name)));
        match symbols.filter(|&(start, _)| start <= address).max_by_key(|&(start, _)| start) {
            Some((start, name)) => format!("{name}+{:#x}", address - start),
            None => format!("{address:#x}"),
        }
    }
}

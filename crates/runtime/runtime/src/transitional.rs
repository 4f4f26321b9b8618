// TRANSITIONAL: this whole file. It keeps old names working until their callers have moved.

use std::sync::Arc;

use crate::graph::{Graph, UserObject};
use crate::shared_file::IpcHandle;
use crate::{
    Allocation, Command, Context, Cooperation, Event, Function, Launch, Provenance, Result, Shape, Stream,
};

/// Until api/hip calls `Allocation::managed_variable`.
pub(crate) fn mark_managed_variable(mut allocation: Allocation) -> Allocation {
    if allocation.made_by == "__managed__" {
        allocation.provenance = Provenance::ManagedVariable;
    }
    allocation
}

impl Function {
    pub fn most_threads(&self) -> u32 {
        self.max_threads()
    }
    pub fn most_dynamic_lds_bytes(&self) -> u32 {
        self.max_dynamic_lds_bytes()
    }
}

impl Context {
    pub fn run_aside(&'static self, command: Command) -> Result<()> {
        self.run_unordered(command)
    }
}

impl Launch {
    pub fn as_given(
        function: Function,
        shape: Shape,
        cooperation: Option<Cooperation>,
        stack_bytes: u32,
        kernarg: &[u8],
    ) -> Result<Self> {
        Self::with_kernarg(function, shape, cooperation, stack_bytes, kernarg)
    }
}

impl Event {
    pub fn hold(&self, stream: &Arc<Stream>) -> Result<()> {
        self.enqueue_wait(stream)
    }
    pub fn ticket(&self) -> Result<IpcHandle> {
        self.ipc_handle()
    }
}

impl Graph {
    pub fn hold(&self, object: &Arc<UserObject>, count: u64) {
        self.retain_user_object(object, count)
    }
    pub fn release(&self, object: &Arc<UserObject>, count: u64) -> Result<()> {
        self.release_user_object(object, count)
    }
}

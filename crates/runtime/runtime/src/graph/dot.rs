//! A graph in Graphviz's language, with the names that AMD's runtime gives the node types.

use std::fmt::Write;

use super::{Content, Graph, Operation};

impl Graph {
    /// Each graph is a cluster, and a child graph's node names its cluster. `details` gives further lines for a node.
    pub fn to_dot(&self, details: &dyn Fn(&Content) -> Option<String>) -> String {
        let mut text = String::from("digraph dot {\n");
        let mut pending = vec![self.clone()];
        while let Some(graph) = pending.pop() {
            let body = graph.0.body.lock();
            let mut edges = String::new();
            // Writing to a string cannot fail.
            let _ = writeln!(text, "subgraph cluster_{0:x} {{\nlabel=\"graph {0:#x}\";", graph.handle());
            for (_, node) in body.in_order() {
                let label = label(&node.content.operation)
                    + &details(&node.content).map_or(String::new(), |lines| format!("\n{lines}"));
                let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                let _ = writeln!(text, "node_{:x} [shape=box, label=\"{label}\"];", node.id.0);
                for &later in &node.dependents {
                    let _ = writeln!(edges, "node_{:x} -> node_{:x};", node.id.0, body.at(later).id.0);
                }
                if let Operation::Child(child) = &node.content.operation {
                    pending.push(child.clone());
                }
            }
            text = text + "}\n" + &edges;
        }
        text + "}\n"
    }
}

fn label(operation: &Operation) -> String {
    match operation {
        Operation::Empty => "EMPTY".into(),
        Operation::Launch(launch) => {
            format!("KERNEL\n{}\n{}", launch.function().display_name(), launch.shape())
        }
        Operation::Copy(transfer) => format!("MEMCPY\n{} bytes", transfer.extent.bytes()),
        Operation::Fill(fill) => format!("MEMSET\n{:#x}, {} bytes", fill.value, fill.extent.bytes()),
        Operation::Host(_) => "HOST".into(),
        Operation::Words(commands) => format!("BATCH_MEM_OP\n{} operations", commands.len()),
        Operation::Child(child) => format!("CHILD\ngraph {:#x}", child.handle()),
        Operation::RecordEvent(_) => "EVENT_RECORD".into(),
        Operation::WaitEvent(_) => "EVENT_WAIT".into(),
        Operation::Allocate(memory) => {
            format!("MEM_ALLOC\n{:#x}, {} bytes", memory.address(), memory.allocation().bytes)
        }
        Operation::Free(memory) => format!("MEM_FREE\n{:#x}", memory.address()),
    }
}

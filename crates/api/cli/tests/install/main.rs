//! How Coxa fits into a machine: the other tools there, and its own upgrades.

mod build_tools;
mod other_programs;
mod upgrades;

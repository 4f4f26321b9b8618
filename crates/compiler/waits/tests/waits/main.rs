//! The analysis and the scoreboard together, on assembly and on compiled kernels.

mod bad_code;
mod flow;
mod lds;
mod mutation;
mod operands;
mod queues;
mod wave;

//! The embedded runtime's own life, and the commands that are the same on any runtime.

mod apply;
mod dead;
mod first_steps;
mod lifecycle;
mod publish;
mod runaway;
mod shortage;
mod stack;
mod untidy;

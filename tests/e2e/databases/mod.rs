//! The examples on real databases that every run has time for.

mod exec;
mod patroni;
mod zones;

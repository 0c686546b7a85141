//! The other examples on real databases.

mod etcd;
mod mongodb;
mod redis;
mod vault;
